"""Optimiser steps that run as they are on the CPU and as a CUDA graph on a GPU."""

from collections.abc import Callable

import torch
from torch import Tensor

_BETAS = (0.5, 0.999)
_WARM_UP_CALLS = 3


class Adam:
    """Adam on a fixed list of tensors, with a rate that a captured graph can see change."""

    def __init__(self, parameters: list[Tensor], rate: float) -> None:
        self._parameters, self._initial_rate = parameters, rate
        self._rate = torch.tensor(rate, device=parameters[0].device)
        self._adam = torch.optim.Adam(parameters, self._rate, _BETAS, fused=True, capturable=self._rate.is_cuda)

    def scale_rate(self, factor: float) -> None:
        """Set the rate to `factor` times the first."""
        self._rate.fill_(self._initial_rate * factor)

    def minimise(self, loss: Tensor) -> None:
        """One update of these parameters, and no others, against `loss`."""
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient.contiguous()
        self._adam.step()


def graphed(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """`step`, which must keep its shapes and never read from the device, replayed as one graph on CUDA."""
    if device.type != "cuda":
        return step
    graph, stream, calls = torch.cuda.CUDAGraph(), torch.cuda.Stream(device), 0

    def run() -> None:
        nonlocal calls
        calls += 1
        if calls <= _WARM_UP_CALLS:
            stream.wait_stream(torch.cuda.current_stream(device))
            with torch.cuda.stream(stream):
                step()
            torch.cuda.current_stream(device).wait_stream(stream)
            return
        if calls == _WARM_UP_CALLS + 1:
            with torch.cuda.graph(graph, stream=stream):
                step()
        graph.replay()

    return run
