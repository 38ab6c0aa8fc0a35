"""A loaded backbone: photos in, vectors out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import nn

from data_cache.cache.contents import Source
from data_cache.common.devices import cores, pick_device
from data_cache.common.errors import InputError, MismatchError
from data_cache.common.torch_state import own_settings
from data_cache.common.vectors import Array
from extractor.backbones import networks
from extractor.backbones.layered import load_preset
from extractor.backbones.presets import PRESETS
from extractor.backbones.spec import BackboneChoice, BackboneSpec
from extractor.photos import batches
from extractor.photos.decoding import Photo
from extractor.photos.preprocessing import Preprocessing

_CPU_PIXELS = 8 * 224**2  # A batch this large keeps a ResNet's activations in the processor's cache.
_GPU_PIXELS = 128 * 224**2


@dataclass(frozen=True)
class Backbone:
    """`weights` is empty for a network that the hub holds."""

    spec: BackboneSpec
    network: nn.Module
    weights: dict[str, Array]
    device: torch.device

    @classmethod
    @own_settings()
    def choose(cls, choice: BackboneChoice, device: str = "auto") -> Self:
        """The backbone that a user asks for."""
        if own := choice.read_own():
            return cls.load(*own, device)
        target = pick_device(device)
        network, spec = _from_hub(choice.hub_name, choice.size)
        return cls(choice.applied_to(spec), networks.for_inference(network, target), {}, target)

    @classmethod
    @own_settings()
    def load(cls, spec: BackboneSpec, weights: dict[str, Array], device: str = "auto") -> Self:
        """The backbone that a cache or model was made with."""
        target = pick_device(device)
        if spec.stem is None:
            network, found = _from_hub(spec.name, spec.preprocessing.size)
            if found.weights_hash != spec.weights_hash:
                raise MismatchError(
                    f"the hub's {spec.name} has weights {found.weights_hash}, but the vectors were made with "
                    f"{spec.weights_hash}; extract into a new cache and train again"
                )
        else:
            with torch.device("meta"):
                network = networks.resnet18(spec.stem)
            network.load_state_dict({name: torch.tensor(a) for name, a in weights.items()}, assign=True)
        return cls(spec, networks.for_inference(network, target), weights, target)

    @property
    def source(self) -> Source:
        """This backbone as caches and models record it."""
        return Source(self.spec.fingerprint, self.spec.width, asdict(self.spec), self.weights)

    def embed(self, photos: Sequence[Photo], look: Callable[[Array], object] = lambda pixels: None) -> Array:
        """(photos, width). An unreadable photo is an error that names it. `look` is shown each batch of pixels."""
        vectors = np.empty((len(photos), self.spec.width), np.float32)
        for batch in self.decode(photos):
            for row, reason in batch.faults.items():
                photo = photos[row]
                name = photo if isinstance(photo, str | Path) else getattr(photo, "filename", "") or f"image {row}"
                raise InputError(f"{name}: {reason}")
            vectors[batch.rows] = self.forward(batch.pixels)
            look(batch.pixels)
        return vectors

    def decode(self, photos: Sequence[Photo]) -> Iterator[batches.Decoded]:
        """Decode in the way that keeps the device busiest, on as many cores as torch may use."""
        steps, threads = self.spec.preprocessing, torch.get_num_threads()
        size = batch_size(steps, self.device)
        if self.device.type == "cuda" and threads > 1 and len(photos) > threads * size:
            return batches.in_processes(photos, steps, size, max(1, cores() - 1))
        return batches.in_threads(photos, steps, min(4 * size, 256), threads)

    @own_settings()
    def forward(self, pixels: Array | torch.Tensor) -> Array:
        """Decoded photos, uint8 (photos, size, size, 3), to their vectors."""
        if not len(pixels):
            return np.empty((0, self.spec.width), np.float32)
        steps = self.spec.preprocessing
        parts = torch.as_tensor(pixels).to(self.device, non_blocking=True).split(batch_size(steps, self.device))
        vectors = torch.cat([networks.forward(self.network, part, steps) for part in parts]).cpu().numpy()
        if not np.isfinite(vectors).all():
            raise InputError(f"backbone {self.spec.name} overflowed, as a few do in float16; use --device cpu")
        return vectors


def _from_hub(name: str, size: int | None) -> tuple[nn.Module, BackboneSpec]:
    return load_preset(name, size) if name in PRESETS else networks.from_hub(name, size)


def batch_size(steps: Preprocessing, device: torch.device) -> int:
    """How many photos go through the network at once."""
    return max(1, min(256, (_GPU_PIXELS if device.type == "cuda" else _CPU_PIXELS) // steps.size**2))
