"""What accuracy does not show, on test classes: calibration, `unknown`, and the worth of `augment`'s output.

    python benchmarks/quality.py CACHE MODEL

Everything goes through the public `Model` and `Classifier`.
"""

import sys
from collections.abc import Iterator

import numpy as np
import torch
from common import calibration_error
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from data_cache.cache.hdf5 import read_cache
from data_cache.common.vectors import Array
from hallucinator import Evidence, Model
from hallucinator.core.dataset import Dataset
from hallucinator.core.labelled import LabelledSet
from hallucinator.evaluation.few_shot import Episodes

N_QUERY = 15


def tasks(labelled: LabelledSet, count: int, n_way: int, n_shot: int) -> Iterator[tuple[Array, Array, Array]]:
    """Shots (n_way, n_shot, width), queries class after class, and as many rows of other classes, if any."""
    episodes, random = Episodes.draw(labelled, count, n_way, n_shot, N_QUERY, seed=0), np.random.default_rng(0)
    features = labelled.features.numpy()
    for classes, shots, queries in zip(episodes.classes, episodes.shots, episodes.queries, strict=True):
        others = random.permutation(np.flatnonzero(~np.isin(labelled.labels, classes)))[: queries.numel()]
        yield features[shots.numpy()], features[queries.flatten().numpy()], features[others]


def as_evidence(shots: Array) -> dict[str, Evidence]:
    return {str(label): Evidence(features=rows) for label, rows in enumerate(shots)}


def answers(model: Model, labelled: LabelledSet) -> None:
    print("| Ways | Shots | Accuracy | Calibration error | Known rejected | Others rejected | AUROC | Best cosine's |")
    for n_way, n_shot in ((1, 1), (1, 5), (5, 1), (5, 5), (50, 1), (50, 5)):
        rows, ranked, space = [], [], model.fitters.pick().recipe.space
        for shots, queries, others in tasks(labelled, 600 if n_way < 50 else 60, n_way, n_shot):
            classifier, both = model.fit(as_evidence(shots)), np.concatenate([queries, others])
            targets = [*np.arange(len(shots)).repeat(len(queries) // len(shots)), *[-1] * len(others)]
            predictions = zip(classifier.classify(both), targets, strict=True)
            rows += [
                (target >= 0, p["probability"], p["label"] == str(target), p["unknown"]) for p, target in predictions
            ]
            means = torch.nn.functional.normalize(space(torch.from_numpy(shots)).mean(1))
            cosine = (space(torch.from_numpy(both)) @ means.T).amax(1)
            ranked.append(np.stack([classifier.novelty.familiarity(classifier.logits(both)), cosine], 1))
        known, confidence, hits, rejected = (np.array(column) for column in zip(*rows, strict=True))
        cells = [
            f"{hits[known].mean():.1%}",
            f"{calibration_error(confidence[known], hits[known]):.3f}",
            f"{rejected[known].mean():.1%}",
        ]
        if not known.all():
            cells += [
                f"{rejected[~known].mean():.1%}",
                *(f"{roc_auc_score(known, s):.3f}" for s in np.concatenate(ranked).T),
            ]
        print("|", " | ".join([str(n_way), str(n_shot), *cells]), "|", flush=True)


def worth_of_augment(model: Model, labelled: LabelledSet) -> None:
    def radius(rows: Array) -> float:
        return float(np.sqrt(rows.var(0, ddof=1).sum()))

    accuracies, radii = [], []
    for shots, queries, _ in tasks(labelled, 200, 5, 1):
        fakes, labels = np.stack(list(model.augment(as_evidence(shots)).values())), np.arange(5)
        heads = [
            LogisticRegression(max_iter=1000).fit(np.concatenate(x), labels.repeat(x.shape[1])) for x in (shots, fakes)
        ]
        accuracies.append([head.score(queries, labels.repeat(len(queries) // 5)) for head in heads])
        radii += [radius(fake) / radius(real) for fake, real in zip(fakes, np.split(queries, 5), strict=True)]
    real, hallucinated = 100 * np.mean(accuracies, 0)
    interval = 196 * np.diff(accuracies).std() / len(accuracies) ** 0.5
    print(f"Logistic regression: {real:.1f} on the shot, {hallucinated:.1f} on augment's 300 (gain +/- {interval:.1f})")
    print("Hallucinated over real radius, 5th, 50th and 95th percentile:", np.percentile(radii, [5, 50, 95]).round(2))


if __name__ == "__main__":
    loaded = Model.load(sys.argv[2])
    test = Dataset.of(read_cache(sys.argv[1]), None, torch.device("cpu")).test(loaded.base_classes)
    with threadpool_limits(1, "blas"):
        answers(loaded, test)
        worth_of_augment(loaded, test)
