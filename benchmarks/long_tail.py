"""`FewShotClassifier` beside logistic regression: on a long tail of classes, and on scikit-learn's small tables.

    python benchmarks/long_tail.py DATA/cub [--draws 3]

The tail is the 100 training classes of the split, with 40 rows down to 2. It needs imbalanced-learn.
"""

import argparse
import csv
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from imblearn import FunctionSampler
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.preprocessing import Normalizer, StandardScaler

from data_cache.cache.splits import shuffled_ranks
from data_cache.common.vectors import Array
from hallucinator import FewShotClassifier

MOST, FEWEST = 40, 2
FOLDS = 3
NEIGHBOURS = 5


def smote(X: Array, y: Array) -> tuple[Array, Array]:
    """Every class filled up to the largest, each with as many of the usual five neighbours as it has."""
    counts = np.bincount(y)
    neighbours = np.minimum(counts - 1, NEIGHBOURS)
    for k in np.unique(neighbours):
        wanted = dict.fromkeys(np.flatnonzero(neighbours == k), counts.max())
        X, y = SMOTE(sampling_strategy=wanted, k_neighbors=int(k), random_state=0).fit_resample(X, y)
    return X, y


def logistic(y: Array, steps: list[Any], strengths: list[float]) -> GridSearchCV:
    """Class-weighted, with C chosen on the training rows. SMOTE needs two rows, so a class of two holds none out."""
    folds = np.where(np.bincount(y)[y] > 2, (shuffled_ranks(y, 0) + y) % FOLDS, -1)
    pipeline = make_pipeline(*steps, LogisticRegression(class_weight="balanced", max_iter=500))
    grid = {"logisticregression__C": strengths}
    return GridSearchCV(pipeline, grid, scoring="balanced_accuracy", cv=PredefinedSplit(folds), error_score="raise")


def measure(methods: dict[str, Callable[[Array], Any]], X: Array, y: Array, draws: Iterable[Array]) -> dict[str, Array]:
    """For each method, (draws, 3): balanced accuracy on the rows not drawn, seconds to fit, and C if it has one."""
    results = defaultdict(list)
    for taught in draws:
        for name, make in methods.items():
            estimator, started = make(y[taught]), time.perf_counter()
            estimator.fit(X[taught], y[taught])
            seconds = time.perf_counter() - started
            accuracy = 100 * balanced_accuracy_score(y[~taught], estimator.predict(X[~taught]))
            strength = getattr(estimator, "best_params_", {}).get("logisticregression__C", np.nan)
            results[name].append((accuracy, seconds, strength))
    return {name: np.array(rows) for name, rows in results.items()}


def long_tail(folder: Path, n_draws: int) -> None:
    """Each draw gives the sizes to other classes, and takes other rows."""
    with (folder / "split.csv").open(encoding="utf-8") as file, np.load(folder / "features.npz") as data:
        kept = np.isin(data["labels"], [row["class"] for row in csv.DictReader(file) if row["split"] == "train"])
        X, y = data["features"][kept].astype(np.float32), np.unique(data["labels"][kept], return_inverse=True)[1]
    sizes = np.geomspace(MOST, FEWEST, y.max() + 1).round()
    draws = [shuffled_ranks(y, seed) < np.random.default_rng(seed).permutation(sizes)[y] for seed in range(n_draws)]
    normalise, strengths = [StandardScaler(with_std=False), Normalizer()], [0.1, 1, 10, 100, 1000]
    methods = {
        "`FewShotClassifier()`": lambda _: FewShotClassifier(),
        "`FewShotClassifier(learn=False)`": lambda _: FewShotClassifier(learn=False),
        "Logistic regression, class weights": lambda y: logistic(y, normalise, strengths),
        "Logistic regression, SMOTE": lambda y: logistic(y, [*normalise, FunctionSampler(func=smote)], strengths),
    }
    print("| Method | Balanced accuracy (%) | Each draw | Fit, with its search | C |\n| --- | --- | --- | --- | --- |")
    for name, results in measure(methods, X, y, draws).items():
        accuracies, seconds, chosen = results.T
        each = ", ".join(f"{accuracy:.1f}" for accuracy in accuracies)
        strength = ", ".join(f"{value:g}" for value in chosen if not np.isnan(value))
        print(f"| {name} | {accuracies.mean():.1f} | {each} | {seconds.mean():.1f} s | {strength} |", flush=True)


def tables(n_draws: int) -> None:
    """Balanced accuracy from 5 rows a class, and from half of the rows."""
    methods = {
        "`FewShotClassifier()`": lambda _: FewShotClassifier(),
        "`learn=False`": lambda _: FewShotClassifier(learn=False),
        "Logistic regression": lambda y: logistic(y, [StandardScaler()], [0.01, 0.1, 1, 10, 100]),
    }
    print(f"\n| 5 rows a class / half of the rows | {' | '.join(methods)} |\n| --- | --- | --- | --- |")
    for name in ("digits", "iris", "wine", "breast_cancer"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        few, half = (
            measure(methods, X, y, (shuffled_ranks(y, seed) < size for seed in range(n_draws)))
            for size in (5, np.bincount(y)[y] // 2)
        )
        cells = (f"{few[method][:, 0].mean():.1f} / {half[method][:, 0].mean():.1f}" for method in methods)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "y_pred contains classes not in y_true")
    long_tail(arguments.folder, arguments.draws)
    tables(10)


if __name__ == "__main__":
    main()
