"""A classifier's arithmetic as ONNX operators: the space, the softmax, and the tests for `unknown`."""

import numpy as np

from extractor.backbones.cpu.graph import Graph
from hallucinator.classifier import Classifier
from hallucinator.core.novelty import threshold
from hallucinator.core.space import Space


def add_answers(g: Graph, features: str, classifier: Classifier, false_reject_rate: float) -> None:
    """From backbone vectors to the results `probabilities` and `unknown`."""
    logits = g.Gemm(_in_space(g, features, classifier.space), classifier.weights, classifier.bias, transB=1)
    g.Softmax(g.Div(logits, float(classifier.temperature)), named="probabilities")
    margins = []  # How far each photo is above a test's threshold.
    if novelty := classifier.novelty:
        plain = logits if classifier.shift is None else g.Sub(logits, classifier.shift)
        winners, best = g.ArgMax(plain, axis=1, keepdims=0), g.ReduceMax(plain, [1], keepdims=0)
        familiarity = g.Div(g.Sub(best, g.Gather(novelty.typical, winners)), g.Gather(novelty.width, winners))
        margins.append(g.Sub(familiarity, threshold(novelty.thresholds, false_reject_rate)))
    if like := classifier.resemblance:
        cosines = g.MatMul(_in_space(g, features, like.space), like.means.T)
        mixed = g.Add(g.Mul(cosines, 1.0 - like.overall_share), g.Mul(g.ReduceMean(cosines, [1]), like.overall_share))
        familiarity = g.ReduceMax(g.Add(mixed, like.lift), [1], keepdims=0)
        margins.append(g.Sub(familiarity, threshold(like.thresholds, classifier.resemblance_rate(false_reject_rate))))
    g.Less(g.Min(g.Expand(np.inf, g.Shape(logits, end=1)), *margins), 0.0, named="unknown")


def _in_space(g: Graph, features: str, space: Space) -> str:
    if space.mean is None:
        return features
    points = g.Sub(_unit(g, features), space.mean)
    if space.gains is not None:
        points = g.Mul(points, space.gains)
        if space.axes is not None and space.factors is not None:
            points = g.Add(points, g.MatMul(g.Mul(g.MatMul(points, space.axes.T), space.factors - 1), space.axes))
    return _unit(g, points if space.whitening is None else g.MatMul(points, space.whitening))


def _unit(g: Graph, vectors: str) -> str:
    return g.Div(vectors, g.Max(g.ReduceL2(vectors, [1]), 1e-20))
