"""Pillow's resizing as ONNX operators, to the last bit.

ONNX's own `Resize` cannot crop between pixels, and is a level or two off. A named backbone rounds to eight bits, so
even that would change its answer for some doubtful photos.
"""

from onnx import TensorProto

from extractor.backbones.cpu.graph import Graph
from extractor.photos.preprocessing import REDUCING_GAP, Preprocessing

_ONE = 2.0**22  # Pillow's weights are whole multiples of this one's reciprocal.


def resized(g: Graph, photo: str, steps: Preprocessing) -> str:
    """From uint8 (height, width, 3) to (1, size, size, 3). `g`'s constants must be doubles."""
    side, shape = float(steps.size), g.Cast(g.Shape(photo, end=2), to=TensorProto.DOUBLE)
    extent, size = shape, g.Identity([side, side])  # Of the part that is kept, and of what it becomes.
    if steps.framing == "crop":
        extent = g.Mul(g.ReduceMin(shape), [steps.crop_fraction] * 2)
    elif steps.framing == "pad":
        size = g.Max(g.Round(g.Mul(shape, g.Div(side, g.ReduceMax(shape)))), 1.0)
    factors = g.Max(g.Floor(g.Div(g.Div(extent, size), float(REDUCING_GAP))), 1.0)
    planes, lengths = _reduced(g, photo, shape, factors)
    low, high = (_single(g, g.Div(ends(shape, extent), g.Mul(factors, 2.0))) for ends in (g.Sub, g.Add))
    for axis in (1, 0):
        own = (g.Gather(each, axis) for each in (low, high, lengths, size))
        weights = _weights(g, *own, cubic=steps.interpolation != "bilinear")
        sums = g.MatMul(planes, g.Transpose(weights)) if axis else g.MatMul(weights, planes)
        planes = g.Clip(g.Floor(g.Add(sums, 0.5)), 0.0, 255.0)
    spare = g.Sub(side, size)
    before = g.Round(g.Div(spare, 2.0))
    planes = g.Pad(planes, _whole(g, g.Concat(before, g.Sub(spare, before), axis=0)), 255.0, [1, 2])
    return g.Reshape(g.Transpose(g.Cast(planes, to=TensorProto.UINT8), perm=[1, 2, 0]), [1, steps.size, steps.size, 3])


def _reduced(g: Graph, photo: str, shape: str, factors: str) -> tuple[str, str]:
    """(3, height, width), and those two lengths. A large photo is first averaged in blocks, which is far quicker."""
    lengths = g.Floor(g.Div(shape, factors))
    whole_blocks = g.Slice(photo, [0, 0], _whole(g, g.Mul(lengths, factors)))
    layout = g.Gather(g.Concat(lengths, factors, [3.0], axis=0), [0, 2, 1, 3, 4])
    blocks = g.Cast(g.Reshape(whole_blocks, _whole(g, layout)), to=TensorProto.FLOAT)
    means = g.ReduceMean(g.ReduceMean(blocks, [1], keepdims=0), [2], keepdims=0)
    return g.Cast(g.Transpose(means, perm=[2, 0, 1]), to=TensorProto.DOUBLE), lengths


def _weights(g: Graph, low: str, high: str, length: str, size: str, *, cubic: bool) -> str:
    """(size, length): how much each old pixel along one axis counts in each new one, from `low` to `high`."""
    step = g.Div(_single(g, g.Sub(high, low)), size)
    new, old = (g.Add(g.Range(0.0, count, 1.0), 0.5) for count in (size, length))
    x = g.Abs(g.Div(g.Sub(old, g.Unsqueeze(g.Add(low, g.Mul(new, step)), [1])), g.Max(step, 1.0)))
    if cubic:
        x = g.Min(x, 2.0)
        near = g.Add(g.Mul(g.Mul(g.Sub(g.Mul(x, 1.5), 2.5), x), x), 1.0)
        far = g.Mul(g.Sub(g.Mul(g.Add(g.Mul(g.Sub(x, 5.0), x), 8.0), x), 4.0), -0.5)
        weights = g.Where(g.Less(x, 1.0), near, far)
    else:
        weights = g.Max(g.Sub(1.0, x), 0.0)
    return g.Div(g.Round(g.Mul(g.Div(weights, g.ReduceSum(weights, [1])), _ONE)), _ONE)


def _single(g: Graph, value: str) -> str:
    """Rounded to single precision, in which Pillow holds the edges of a crop."""
    return g.Cast(g.Cast(value, to=TensorProto.FLOAT), to=TensorProto.DOUBLE)


def _whole(g: Graph, value: str) -> str:
    return g.Cast(value, to=TensorProto.INT64)
