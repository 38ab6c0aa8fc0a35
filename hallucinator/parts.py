"""Immutable trees of tensors and settings, from which every network and fitted map is built.

A part never changes once trained, so threads share it freely; a changed copy is cheap, which is all that
ZSML's inner step needs; and it is stored as JSON and safetensors with no code of its own.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor

from data_cache.vectors import Array


@dataclass(frozen=True, eq=False)
class Part:
    """A frozen dataclass whose fields are tensors, parts, JSON values, or lists and dicts of them.

    Class and field names are the stored format: renaming one needs a new format version.
    """

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        """A copy with `change` applied to every tensor."""
        return _map(self, change)

    def to(self, device: torch.device | str) -> Self:
        """A copy on `device`."""
        return self.map(lambda tensor: tensor.to(device))

    def frozen(self) -> Self:
        """A snapshot that further training leaves alone."""
        return self.map(lambda tensor: tensor.detach().clone() if tensor.requires_grad else tensor)

    def trainable(self) -> list[Tensor]:
        """The tensors that require gradients, in a fixed order."""
        found: list[Tensor] = []

        def note(tensor: Tensor) -> Tensor:
            found.append(tensor)
            return tensor

        self.map(note)
        return [tensor for tensor in found if tensor.requires_grad]

    def with_trainable(self, tensors: Iterable[Tensor]) -> Self:
        """A copy with `tensors` in place of `trainable()`."""
        supply = iter(tensors)
        return self.map(lambda tensor: next(supply) if tensor.requires_grad else tensor)


def _map(value: Any, change: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, Part):
        return replace(value, **{field.name: _map(getattr(value, field.name), change) for field in fields(value)})
    if isinstance(value, dict):
        return {key: _map(item, change) for key, item in value.items()}
    return [_map(item, change) for item in value] if isinstance(value, list) else value


def dump(value: Any, path: str, arrays: dict[str, Array]) -> Any:
    """`value` as JSON. Its tensors go into `arrays`, under names that start with `path`."""
    if isinstance(value, Tensor):
        arrays[path] = value.detach().cpu().numpy()
        return {"$tensor": path}
    if isinstance(value, Part):
        members = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"$part": type(value).__name__, **dump(members, path, arrays)}
    if isinstance(value, dict):
        return {key: dump(item, f"{path}.{key}", arrays) for key, item in value.items()}
    if isinstance(value, list):
        return [dump(item, f"{path}.{number}", arrays) for number, item in enumerate(value)]
    return value


def restore(stored: Any, arrays: Mapping[str, Array]) -> Any:
    """The inverse of `dump`. It can build nothing but parts that are already imported."""
    if isinstance(stored, list):
        return [restore(item, arrays) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if "$tensor" in stored:
        return torch.tensor(arrays[stored["$tensor"]])
    members = {key: restore(item, arrays) for key, item in stored.items() if key != "$part"}
    if "$part" in stored:
        return {kind.__name__: kind for kind in Part.__subclasses__()}[stored["$part"]](**members)
    return members
