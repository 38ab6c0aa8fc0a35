"""What descriptions and unlabelled photos add, beside simple baselines on the same draws.

    python benchmarks/words_and_heaps.py words SETS --work FOLDER
    python benchmarks/words_and_heaps.py heaps SETS --work FOLDER
    python benchmarks/words_and_heaps.py trained CACHE MODEL

`words` uses `best` on each set that has a `descriptions.csv`. `heaps` uses `balanced`, and scores the heap itself.
`trained` gives a trained model's gain from a heap on the cache's test classes.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import heaps
import numpy as np
import torch
from common import calibration_error, descriptions_of, photo_sets, seconds
from first_photos import usual_output
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading
from transformers import AutoTokenizer, SiglipModel

from data_cache.cache.contents import Cache
from data_cache.cache.hdf5 import read_cache
from data_cache.cache.splits import shuffled_ranks
from data_cache.common.vectors import Array
from extractor.backbones.presets import SIGLIP
from hallucinator import Classifier, Evidence, Model


class Tally:
    """Each method's accuracies, and its answers for the calibration error."""

    def __init__(self) -> None:
        self.accuracies, self.answers = defaultdict(list), defaultdict(list)

    def add(self, method: str, drawn: heaps.Draw, answers: Classifier | Array) -> None:
        if isinstance(answers, Classifier):
            chances = answers.predict_proba(drawn.queries)
            self.answers[method].append(np.stack([chances.max(1), (answers := chances.argmax(1)) == drawn.truth]))
        self.accuracies[method].append(drawn.accuracy(answers))

    def figures(self) -> dict[str, float]:
        errors = {f"{name}: error": calibration_error(*np.hstack(rows)) for name, rows in self.answers.items()}
        return {name: float(np.mean(values)) for name, values in self.accuracies.items()} | errors


def table(title: str, rows: dict[str, dict[str, float]]) -> None:
    columns = list(next(iter(rows.values())))
    print(f"\n| {title} |", " | ".join(columns), "|")
    for name, row in {**rows, "Mean": {c: np.mean([row[c] for row in rows.values()]) for c in columns}}.items():
        print(f"| {name} |", " | ".join(f"{row[c]:.{3 if 'error' in c else 1}f}" for c in columns), "|", flush=True)


def on_words(folder: Path, work: Path, draws: int) -> None:
    """Tip-Adapter (Zhang et al., 2022) has its published defaults: a weight of 1, and a sharpness of 5.5."""
    model, caches = Model.pretrained("best"), photo_sets(folder, "best", work)
    tokenizer, network = AutoTokenizer.from_pretrained(SIGLIP.hub_name), SiglipModel.from_pretrained(SIGLIP.hub_name)
    described = {name: list(sheet.values()) for name, sheet in descriptions_of(folder).items()}
    with torch.no_grad():
        tokens = {
            name: tokenizer(each, padding="max_length", max_length=64).input_ids for name, each in described.items()
        }
        texts = {name: normalize(network.text_model(torch.tensor(ids)).pooler_output) for name, ids in tokens.items()}
    for n_shot in (0, 1, 5):
        rows = {}
        for name, sentences in described.items():
            cache, tally = caches[name], Tally()
            labels, siglip = cache.index.labels, normalize(cache.features[:, : texts[name].shape[1]])
            for seed in range(draws if n_shot else 1):
                taught = shuffled_ranks(labels, seed) < n_shot
                shots = [cache.features[taught & (labels == number)] for number in range(len(sentences))]
                drawn = heaps.Draw(shots, cache.features[~taught], cache.features[~taught], labels[~taught])
                zero_shot = 100 * siglip[~taught] @ texts[name].T
                cached = np.exp(5.5 * (siglip[~taught] @ siglip[taught].T - 1)) @ np.eye(len(shots))[labels[taught]]
                tally.add("With words", drawn, model.fit(drawn.evidence(sentences)))
                tally.add("SigLIP zero-shot", drawn, zero_shot.argmax(1))
                if n_shot:
                    shuffled = np.random.default_rng(seed).permutation(sentences).tolist()
                    tally.add("Tip-Adapter", drawn, (zero_shot + cached).argmax(1))
                    tally.add("Without words", drawn, model.fit(drawn.evidence()))
                    tally.add("Shuffled words", drawn, model.fit(drawn.evidence(shuffled)))
                else:
                    tally.add("And the heap", drawn, model.fit(drawn.evidence(sentences), unlabelled=drawn.heap))
            rows[name] = tally.figures()
        table(f"{n_shot} photos", rows)


def label_spreading(drawn: heaps.Draw, cache: Cache) -> Array:
    """scikit-learn's, on the backbone's usual output, with the neighbours and the reach that ours has."""
    labels = [number for number, rows in enumerate(drawn.shots) for _ in rows] + [-1] * len(drawn.heap)
    vectors = usual_output(replace(cache, features=np.concatenate([*drawn.shots, drawn.heap])))
    spreading = LabelSpreading("knn", n_neighbors=8, alpha=0.8, max_iter=100).fit(vectors, labels)
    return spreading.transduction_[-len(drawn.heap) :]


def on_heaps(folder: Path, work: Path, draws: int) -> None:
    model, caches = Model.pretrained(), photo_sets(folder, "balanced", work)
    for kind in heaps.KINDS:
        for n_shot in (1, 5):
            rows = {}
            for name, cache in caches.items():
                tally = Tally()
                for seed in range(draws):
                    drawn = heaps.draw(cache, n_shot, kind, heaps.others_than(name, caches), seed)
                    tally.add("Without", drawn, model.fit(drawn.evidence()))
                    tally.add("With the heap", drawn, model.fit(drawn.evidence(), unlabelled=drawn.heap))
                    if kind == "uneven":
                        tally.add("LabelSpreading", drawn, label_spreading(drawn, cache))
                rows[name] = tally.figures()
                rows[name]["Gain"] = rows[name]["With the heap"] - rows[name]["Without"]
            table(f"{kind}, {n_shot} photos", rows)
    random = np.random.default_rng(0)
    large = cache.features[random.integers(len(cache.features), size=50_000)]
    large += 0.002 * random.standard_normal(large.shape, np.float32)
    print(f"\n{seconds(lambda: model.fit(drawn.evidence(), unlabelled=large), 0):.1f} s with a heap of 50,000 vectors")


def on_trained(cache: Cache, model: Model, draws: int) -> None:
    """Few-shot episodes are 5-way, with up to 28 queries a class. Zero-shot has every test class at once."""
    index, test = cache.index, cache.index.classes("test")
    for n_shot in (1, 5):
        tally = Tally()
        for seed in range(draws):
            classes = np.sort(np.random.default_rng(seed).permutation(test)[:5])
            rows = np.isin(index.labels, classes) & (shuffled_ranks(index.labels, seed) < n_shot + 28)
            five = replace(index, labels=np.searchsorted(classes, index.labels[rows]))
            drawn = heaps.draw(
                replace(cache, features=cache.features[rows], index=five), n_shot, "uneven", cache.features[:0], seed
            )
            tally.add("Without", drawn, model.fit(drawn.evidence()))
            tally.add("With the heap", drawn, model.fit(drawn.evidence(), unlabelled=drawn.heap))
        print(f"{n_shot} photos:", {name: round(value, 3) for name, value in tally.figures().items()})
    if index.descriptions:
        evidence = {str(n): Evidence(description=index.descriptions[c]) for n, c in enumerate(test)}
    else:
        evidence = {str(n): Evidence(attributes=index.attributes.values[c]) for n, c in enumerate(test)}
    rows, tally = np.isin(index.labels, test), Tally()
    drawn = heaps.Draw([], cache.features[rows], cache.features[rows], np.searchsorted(test, index.labels[rows]))
    tally.add("Without", drawn, model.fit(evidence))
    tally.add("With the heap", drawn, model.fit(evidence, unlabelled=drawn.heap))
    print("No photos:", {name: round(value, 3) for name, value in tally.figures().items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["words", "heaps", "trained"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--work", type=Path)
    parser.add_argument("--draws", type=int, default=40)
    arguments = parser.parse_args()
    if arguments.study == "trained":
        on_trained(read_cache(arguments.paths[0]), Model.load(arguments.paths[1]), 10 * arguments.draws)
    else:
        {"words": on_words, "heaps": on_heaps}[arguments.study](arguments.paths[0], arguments.work, arguments.draws)
