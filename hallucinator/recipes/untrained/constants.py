"""The few numbers that the untrained recipe takes from other people's photos.

`benchmarks/fit_constants.py` fits them on public data sets and writes `constants.safetensors`. There is one set for
each named backbone, and a plain one for any other vectors.
"""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import safetensors.torch
from torch import Tensor

from hallucinator.core.records import Record

PLAIN = "plain"


@dataclass(frozen=True, eq=False)
class Constants(Record, tag="Constants"):
    """A field marked (context) holds coefficients for `Distances.context`.

    mean: the average vector of photos of every kind. It is empty in the plain set.
    usual_within: the distance between two photos of one class, when the shots show nothing of it.
    within_share: that distance as a share of the distance between photos of two classes.
    output_odds: (3,), the log-odds of the usual output's weight, and their slopes in the distance between classes
        and in the output's share of the shots' variance.
    block_evidence: how far a block's log-weight falls with its log leave-one-out error.
    log_ridge, log_sharpness: (context) the ridge penalty, and the factor that makes logits of the regression.
    balance: (2, 2), the log-gain and the offset of a class that has fewer shots than the others.
    words_alone: (2,), the log-sharpness of descriptions with no shots, and its slope in the log of the classes.
    word_trust: (2,), the logs of the descriptions' usual weight beside shots, and of that prior's precision.
    word_sharpness: (2,), how trusted descriptions sharpen the logits, and the slope of that in the shots' scarcity.
    words_beside: (2, 5), the log-gain and offset of a class that has only words, beside classes with shots.
    overall_share: how much of resemblance is to all the classes together, and not to the nearest.
    typical, log_width: (`LeftOut.context`) the median resemblance of a known photo, and how far below it
        the 5th percentile lies.
    thresholds: the quantiles of resemblance at `RATES`, in widths from the median.
    """

    mean: Tensor
    usual_within: Tensor
    within_share: Tensor
    output_odds: Tensor
    block_evidence: Tensor
    log_ridge: Tensor
    log_sharpness: Tensor
    balance: Tensor
    words_alone: Tensor
    word_trust: Tensor
    word_sharpness: Tensor
    words_beside: Tensor
    overall_share: Tensor
    typical: Tensor
    log_width: Tensor
    thresholds: Tensor


@cache
def constants_for(backbone: str | None) -> Constants:
    """The set for the backbone of this stored name, or else the plain one."""
    tensors = safetensors.torch.load(files(__package__).joinpath("constants.safetensors").read_bytes())
    prefix = f"{backbone if f'{backbone}/mean' in tensors else PLAIN}/"
    return Constants(**{key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)})
