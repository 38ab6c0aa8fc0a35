"""Running the command in a process of its own, without waiting seconds each time for torch to be imported."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["timm", "hallucinator.model", "service.cli.main", __name__])


def run_forked(command, env, cwd=None, timeout=400):
    """As `subprocess.run` with captured text."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = _forks.Process(target=_main, args=(command, env, cwd or Path.cwd(), outputs))
        process.start()
        process.join(timeout)
        process.kill()
        return subprocess.CompletedProcess(command, process.exitcode, *(path.read_text() for path in outputs))


def _main(command, env, cwd, outputs):
    from service.cli.main import main

    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv = command
    main()
