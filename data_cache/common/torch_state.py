"""Running our arithmetic the same way, whatever the caller has set in torch."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

_lock = threading.Lock()
_inside = 0
_callers_dtype = torch.float32


@contextmanager
def own_settings(*, gradients: bool = False) -> Iterator[None]:
    """New tensors are float32 and on the CPU, and autocast is off. The caller's settings return afterwards.

    Every public function that computes with torch is decorated with this.
    """
    with ExitStack() as stack:
        stack.enter_context(_float32())
        if gradients:
            stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        for kind in ("cpu", "cuda"):
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def _float32() -> Iterator[None]:
    """The default dtype belongs to the whole process, so the last thread to leave is the one that puts it back."""
    global _inside, _callers_dtype
    with _lock:
        if not _inside and (_callers_dtype := torch.get_default_dtype()) != torch.float32:
            torch.set_default_dtype(torch.float32)
        _inside += 1
    try:
        yield
    finally:
        with _lock:
            _inside -= 1
            if not _inside and _callers_dtype != torch.float32:
                torch.set_default_dtype(_callers_dtype)
