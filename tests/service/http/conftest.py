import socket
import threading
from contextlib import contextmanager

import httpx
import pytest
import torch
import uvicorn

from service.http.app import create_app
from service.http.connections import Connection
from service.http.store import Store
from tests.helpers import wait_for


@pytest.fixture
def serve_here(model, tmp_path):
    """Starts servers in this process, on one store. They start at once, and a test can change their limits."""

    @contextmanager
    def serve(served=model, queue=64):
        app = create_app(served, Store(tmp_path / "store"), queue=queue)
        server = uvicorn.Server(uvicorn.Config(app, http=Connection, log_config=None, ws="none"))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            (thread := threading.Thread(target=server.run, args=([listener.dup()],), daemon=True)).start()
            try:
                wait_for(lambda: server.started)
                with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                    yield client
            finally:
                server.should_exit = True
                thread.join(60)

    threads = torch.get_num_threads()
    yield serve
    torch.set_num_threads(threads)


@pytest.fixture
def local(serve_here):
    """A client of a server in this process, whose model takes vectors of width 24."""
    with serve_here() as client:
        yield client
