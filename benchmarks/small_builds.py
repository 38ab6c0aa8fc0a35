"""What `build` gives with few classes or few photos, beside no training.

    python benchmarks/small_builds.py sets SETS --work FOLDER
    python benchmarks/small_builds.py adding IMAGES LATER --work FOLDER

`sets` builds twice on each `SETS/NAME/images`. The first build has ten photos of every class, and classifies the rest.
The second has all but four of the classes, which it then learns from one or five photos.

`adding` builds on all but 20 of the classes in IMAGES, adds those from three photos each with `include_base`, and
classifies LATER, which holds other photos of the same classes.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from common import photo_sets
from sklearn.metrics import recall_score

from data_cache.cache.contents import Cache
from data_cache.cache.hdf5 import read_cache
from data_cache.cache.indexing import ClassFacts, make_index
from data_cache.cache.splits import shuffled_ranks
from data_cache.common.vectors import Array
from hallucinator import Classifier, Evidence, Model, extract
from hallucinator.training.job import TrainOptions, train

DRAWS = 10


def names_of(cache: Cache) -> Array:
    return np.array(cache.index.class_names)[cache.index.labels]


def built(cache: Cache, rows: Array) -> Model:
    """The model that `build` makes of a folder with only these photos."""
    started, index = time.perf_counter(), make_index(names_of(cache)[rows].tolist(), ClassFacts(), None, seed=0)
    model = train(Cache(cache.features[rows], index, cache.source), TrainOptions())
    print(f"    {time.perf_counter() - started:.0f} s. {model.card['verdict']}", flush=True)
    return model


def evidence(cache: Cache, rows: Array) -> dict[str, Evidence]:
    names = names_of(cache)
    return {name: Evidence(features=cache.features[rows & (names == name)]) for name in np.unique(names[rows]).tolist()}


def accuracy(classifier: Classifier, cache: Cache, rows: Array) -> float:
    """The mean over the classes of those rows."""
    truth = names_of(cache)[rows]
    return 100 * recall_score(truth, classifier.predict(cache.features[rows]), labels=np.unique(truth), average="macro")


def unknown(classifier: Classifier, vectors: Array) -> float:
    return 100 * float(np.mean([answer["unknown"] for answer in classifier.classify(vectors, top_k=1)]))


def on_sets(caches: dict[str, Cache], untrained: Model) -> None:
    print("| Set | Own: built, untrained | Known called unknown | Strangers caught | New: built, untrained |")
    for name, cache in caches.items():
        labels = cache.index.labels
        strangers = np.concatenate([each.features[::5] for other, each in caches.items() if other != name])
        taught = shuffled_ranks(labels, 0) < 10
        own = built(cache, taught).fit({}, include_base=True)
        plain = untrained.fit(evidence(cache, taught))
        cells = [f"{accuracy(own, cache, ~taught):.1f}, {accuracy(plain, cache, ~taught):.1f}"]
        cells += [f"{unknown(own, cache.features[~taught]):.1f}", f"{unknown(own, strangers):.1f}"]

        is_new = np.isin(labels, np.random.default_rng(0).permutation(labels.max() + 1)[: min(4, labels.max() - 3)])
        scores = []
        for model in (built(cache, ~is_new), untrained):
            draws = [[is_new & (shuffled_ranks(labels, seed) < n_shot) for seed in range(DRAWS)] for n_shot in (1, 5)]
            means = [np.mean([accuracy(model.fit(evidence(cache, s)), cache, is_new & ~s) for s in d]) for d in draws]
            scores.append("{:.1f} / {:.1f}".format(*means))
        print(f"| {name} |", " | ".join([*cells, ", ".join(scores)]), "|", flush=True)


def on_adding(images: Cache, later: Cache, untrained: Model, splits: int) -> None:
    print("| Split | Method | Old, before | Old, after | New |")
    for split in range(splits):
        new_names = np.random.default_rng(split).permutation(images.index.class_names)[:20]
        is_new, later_new = np.isin(names_of(images), new_names), np.isin(names_of(later), new_names)
        model, old = built(images, ~is_new), evidence(images, ~is_new)
        methods = {
            "built": lambda added, model=model: model.fit(added, include_base=True),
            "untrained": lambda added, old=old: untrained.fit(old | added),
        }
        for name, fit in methods.items():
            draws = [is_new & (shuffled_ranks(images.index.labels, seed) < 3) for seed in range(DRAWS)]
            both = [fit(evidence(images, shots)) for shots in draws]
            after = [np.mean([accuracy(each, later, rows) for each in both]) for rows in (~later_new, later_new)]
            print(
                f"| {split} | {name} | {accuracy(fit({}), later, ~later_new):.1f} | {after[0]:.1f} | {after[1]:.1f} |"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["sets", "adding"])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--backbone", default="balanced")
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    pretrained = Model.pretrained(arguments.backbone)
    if arguments.study == "sets":
        on_sets(photo_sets(arguments.folders[0], arguments.backbone, arguments.work), pretrained)
    else:
        paths = [arguments.work / arguments.backbone / f"adding-{name}.h5" for name in ("images", "later")]
        for folder, path in zip(arguments.folders, paths, strict=True):
            extract(folder, path, backbone=arguments.backbone)
        on_adding(*map(read_cache, paths), pretrained, arguments.splits)
