"""The three named backbones: which pretrained networks each runs, and which of their inner layers it reads.

A backbone's stored name stands for everything written here. A change to one needs a new stored name.
"""

from dataclasses import dataclass
from typing import Literal

DEFAULT_BACKBONE = "balanced"


@dataclass(frozen=True)
class Tower:
    """One pretrained network. `means` and `deviations` are the layers, counted from 1, to take each statistic of.

    On a CPU, its `exact` modules keep float arithmetic, and the rest have 8 bits. Those in `by_token` round each token
    on a scale of its own, which is finer and slower.
    """

    family: Literal["resnet", "dinov2", "siglip"]
    hub_name: str
    means: tuple[int, ...]
    deviations: tuple[int, ...]
    exact: tuple[str, ...]
    by_token: tuple[str, ...] = ()


_RESNET = Tower("resnet", "resnet18.tv_in1k", means=(2,), deviations=(2, 3, 4), exact=("conv1", "layer1"))
_DINOV2 = Tower(
    "dinov2",
    "vit_small_patch14_dinov2.lvd142m",
    means=(4,),
    deviations=(6, 9, 12),
    exact=("patch_embed", "blocks.0"),
    by_token=("blocks.1", "blocks.2"),
)
SIGLIP = Tower(
    "siglip",
    "google/siglip-base-patch16-224",
    means=(),
    deviations=(9, 12),
    exact=("embeddings", "encoder.layers.0", "post_layernorm", "head"),
    by_token=("encoder",),
)

PRESETS = {"fast-resnet18": (_RESNET,), "balanced-dinov2": (_DINOV2,), "best-siglip-dinov2": (SIGLIP, _DINOV2)}
"""By stored name."""

SHORT_NAMES = {name.partition("-")[0]: name for name in PRESETS}
"""The stored name for each of `fast`, `balanced` and `best`."""


def reads_words(name: str | None) -> bool:
    """Whether the backbone of this stored name can turn a description into a vector like its photos'."""
    return SIGLIP in PRESETS.get(name or "", ())
