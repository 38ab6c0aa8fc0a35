"""Everything that a killed run needs to go on as if unbroken, in one safetensors file."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from data_cache.common.atomic import replacing


@dataclass
class Standing:
    """How far training has come, and the best weights so far with their epoch and validation accuracy."""

    step: int = 0
    best_epoch: int = 0
    best_accuracy: float = -1.0
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def save(path: Path, standing: Standing, module: nn.Module, optimiser: torch.optim.Optimizer) -> None:
    """Replace the checkpoint."""
    groups = {"module": module.state_dict(), "best": standing.best_weights, **optimiser.state_dict()["state"]}
    tensors = {f"{group}/{name}": t.contiguous() for group, part in groups.items() for name, t in part.items()}
    numbers = [standing.step, standing.best_epoch, standing.best_accuracy]
    with replacing(path) as draft:
        save_file(tensors, draft, {"standing": json.dumps(numbers)})


def restore(path: Path, module: nn.Module, optimiser: torch.optim.Optimizer) -> Standing:
    """Load the checkpoint into `module` and `optimiser`, if there is one."""
    if not path.exists():
        return Standing()
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    with safe_open(path, "pt") as file:
        step, best_epoch, best_accuracy = json.loads(file.metadata()["standing"])
        for key in file.keys():  # noqa: SIM118
            group, _, name = key.partition("/")
            groups[group][name] = file.get_tensor(key).clone()
    module.load_state_dict(groups.pop("module"))
    standing = Standing(step, best_epoch, best_accuracy, groups.pop("best", {}))
    # Fused optimisers walk a parameter and its state in memory order, so the two must share a layout.
    parameters = optimiser.param_groups[0]["params"]
    state = {
        int(number): {
            name: torch.empty_like(parameters[int(number)]).copy_(t) if t.ndim else t for name, t in part.items()
        }
        for number, part in groups.items()
    }
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    return standing
