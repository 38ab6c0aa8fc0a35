"""Where the arithmetic runs. Shared by the extractor and the generators."""

from functools import cache
from typing import TYPE_CHECKING

from data_cache.common.errors import InputError

if TYPE_CHECKING:
    import torch


@cache
def cores() -> int:
    """The cores that this process may use, counting its affinity and its container's CPU quota."""
    import joblib

    return int(joblib.cpu_count())


def pick_device(name: str = "auto") -> "torch.device":
    """CUDA if there is one, else the CPU, unless `name` says which."""
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (number or "0").isdecimal()):
        raise InputError(f"unknown device {name!r}; use auto, cpu, cuda or cuda:N")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise InputError(f"device {name!r} is not available on this machine; use --device cpu")
    if number:
        torch.cuda.set_device(int(number))  # Graphs are captured on the current device.
    return torch.device(name)
