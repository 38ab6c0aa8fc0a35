"""The data behind the report's plots."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

from hallucinator.core.labelled import LabelledSet
from hallucinator.evaluation.few_shot import Episodes, summarise
from hallucinator.fitting.fitter import Fitter

_COUNTS = (0, 2, 10, 20, 50, 100, 300)
_CURVE_EPISODES = 200
_POINTS_PER_CLASS = 30


def accuracy_by_count(fitter: Fitter, labelled: LabelledSet, episodes: Episodes, seed: int) -> list[dict[str, float]]:
    """AFHN's Fig. 3: accuracy against the number of synthetic features a class."""
    few = replace(episodes, **{name: part[:_CURVE_EPISODES] for name, part in vars(episodes).items()})
    fits = {count: partial(fitter.fit, n_synthetic=count, seed=seed) for count in _COUNTS}
    return [
        {"n_synthetic": count, **summarise(few.accuracies(labelled, fit, (), count))} for count, fit in fits.items()
    ]


def embedding(fitter: Fitter, labelled: LabelledSet, episodes: Episodes, seed: int) -> list[dict[str, Any]]:
    """AFHN's Fig. 2: t-SNE of the first episode's shots, real features and hallucinated ones."""
    from sklearn.manifold import TSNE

    support = labelled.even_support(episodes.classes[:1], episodes.shots[:1])
    seeds = [seed + place for place in range(len(support.counts))]
    fakes = fitter.recipe.hallucinate(support, _POINTS_PER_CLASS, seeds)[0]
    groups = [
        (labelled.names[number], role, points)
        for place, number in enumerate(episodes.classes[0].tolist()[:10])
        for role, points in (
            ("real", labelled.features[labelled.labels == number][:_POINTS_PER_CLASS]),
            ("hallucinated", fakes[place]),
            ("shot", labelled.features[episodes.shots[0, place]]),
        )
    ]
    vectors = torch.cat([points for *_, points in groups]).cpu().numpy()
    layout = torch.from_numpy(TSNE(perplexity=20, init="random", random_state=seed).fit_transform(vectors))
    parts = layout.double().round(decimals=2).split([len(points) for *_, points in groups])
    return [
        {"label": label, "role": role, "points": part.tolist()}
        for (label, role, _), part in zip(groups, parts, strict=True)
    ]
