"""How much better than chance the photos are that a classifier asks to have labelled.

    python benchmarks/label_next.py SETS --work FOLDER [--backbone balanced] [--draws 40]

SETS is as for `first_photos.py`. A draw teaches one photo a class, holds out a third of each class, and leaves the rest
as the pool: whole, or thinned to Dirichlet(2) shares. Each of three rounds labels as many photos of the pool as there
are classes, and refits. Every rule gets the same draws. Accuracy is the mean over classes on the held-out photos, and
the share that is right on what remains of the pool, which flatters any rule that takes the hard photos away.

The last table leaves one class untaught, and counts how often the first round has a photo of it. Its junk is a tenth
as many photos again, from the other sets. Intervals are 95%, over the draws from these same photos.
"""

from collections.abc import Callable

import numpy as np
from common import photo_sets, seconds, sets_parser

from data_cache.cache.contents import Cache
from data_cache.cache.splits import shuffled_ranks
from data_cache.common.vectors import Array
from hallucinator import Classifier, Evidence, Model

ROUNDS = 3
Rule = Callable[[Classifier, Array, int], list[int]]


def at_random(classifier: Classifier, features: Array, n: int) -> list[int]:
    """A pool comes shuffled."""
    return list(range(len(features)))[:n]


def least_margin(classifier: Classifier, features: Array, n: int) -> list[int]:
    chances = np.sort(classifier.predict_proba(features))
    return np.argsort(chances[:, -1] - chances[:, -2])[:n].tolist()


RULES: dict[str, Rule] = {"Random": at_random, "Least margin": least_margin, "Ours": Classifier.to_label}


def draw(labels: Array, seed: int, uneven: bool) -> tuple[Array, Array, Array]:
    """The rows of the shots, of the pool and of the held-out photos. The pool outlasts the rounds."""
    random, ranks, counts = np.random.default_rng(seed), shuffled_ranks(labels, seed), np.bincount(labels)
    held = counts // 3
    sizes = spare = counts - held - 1
    for _ in range(100 if uneven else 0):
        shares = random.dirichlet([2] * len(counts))
        sizes = np.ceil(spare * shares / shares.max())
        if sizes.sum() > (ROUNDS + 1) * len(counts):
            break
    place = ranks - held[labels]
    pool = random.permutation(np.flatnonzero((place > 0) & (place <= sizes[labels])))
    return np.flatnonzero(place == 0), pool, np.flatnonzero(place < 0)


def fitted(model: Model, cache: Cache, shots: Array) -> Classifier:
    labels = cache.index.labels[shots]
    return model.fit({str(label): Evidence(features=cache.features[shots[labels == label]]) for label in set(labels)})


def accuracies(model: Model, cache: Cache, rule: Rule, seed: int, uneven: bool) -> list[float]:
    """On the held-out photos after the first round and after the last, and then on the rest of the pool."""
    vectors, labels = cache.features, cache.index.labels
    shots, pool, held_out = draw(labels, seed, uneven)
    classifier, n, figures = fitted(model, cache, shots), len(shots), []
    for _ in range(ROUNDS):
        picks = rule(classifier, vectors[pool], n)
        shots, pool = np.concatenate([shots, pool[picks]]), np.delete(pool, picks)
        classifier = fitted(model, cache, shots)
        hits = np.array(classifier.predict(vectors), int) == labels
        figures.append(np.mean(np.bincount(labels[held_out], hits[held_out]) / np.bincount(labels[held_out])))
    return [figures[0], figures[-1], hits[pool].mean()]


def discoveries(model: Model, cache: Cache, strangers: Array, rule: Rule, seed: int, uneven: bool) -> list[float]:
    """Whether an untaught class gets a pick, the same with junk in the pool, and the share of picks that is junk."""
    random, labels = np.random.default_rng(seed), cache.index.labels
    shots, pool, _ = draw(labels, seed, uneven)
    untaught, n = seed % len(shots), len(shots) - 1
    classifier = fitted(model, cache, shots[labels[shots] != untaught])
    found = untaught in labels[pool[rule(classifier, cache.features[pool], n)]]
    junk = random.choice(strangers, len(pool) // 10, replace=False)
    order = random.permutation(len(pool) + len(junk))
    picks = order[rule(classifier, np.concatenate([cache.features[pool], junk])[order], n)]
    return [found, untaught in labels[pool[picks[picks < len(pool)]]], np.mean(picks >= len(pool))]


def interval(values: Array, sign: str = "") -> str:
    """The mean of (sets, draws), and its 95% interval."""
    error = np.sqrt(values.var(1, ddof=1).sum() / values.shape[1]) / len(values)
    return f"{values.mean():{sign}.1f} ± {1.96 * error:.1f}"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_table(measures: list[str], names: list[str], results: dict[str, Array]) -> None:
    """From (sets, draws, rules, measures) for each kind of pool: the means, and then each set's gain."""
    print()
    print_row("Pool", "Measure (%)", *RULES, "Margin over random", "Ours over random", *names)
    print_row(*["---"] * (4 + len(RULES) + len(names)))
    for pool, figures in results.items():
        for measure, values in zip(measures, np.moveaxis(100 * figures, -1, 0), strict=True):
            chance, margin, ours = np.moveaxis(values, -1, 0)
            means, gains = (f"{mean:.1f}" for mean in values.mean((0, 1))), ours - chance
            each = (f"{gain:+.1f}" for gain in gains.mean(1))
            print_row(pool, measure, *means, interval(margin - chance, "+"), interval(gains, "+"), *each)


def report(model: Model, caches: dict[str, Cache], draws: int) -> None:
    learnt, found, rules, seeds = {}, {}, RULES.values(), range(draws)
    for pool, uneven in {"Even": False, "Dirichlet(2)": True}.items():
        scores, finds = [], []
        for cache in caches.values():
            others = np.concatenate([other.features for other in caches.values() if other is not cache])
            scores.append([[accuracies(model, cache, rule, seed, uneven) for rule in rules] for seed in seeds])
            finds.append([[discoveries(model, cache, others, rule, seed, uneven) for rule in rules] for seed in seeds])
        learnt[pool], found[pool] = np.array(scores), np.array(finds)
    print(f"\n{model.fingerprint}; {draws} draws")
    print_table(["Held out, one round", "Held out, three rounds", "Rest of the pool"], list(caches), learnt)
    print_table(["Untaught class picked", "The same, among junk", "Picks that are junk"], list(caches), found)

    cache, random = next(iter(caches.values())), np.random.default_rng(0)
    classifier = fitted(model, cache, draw(cache.index.labels, 0, uneven=False)[0])
    for rows in (100, 20_000):
        heap = random.choice(cache.features, rows)
        heap += 0.1 * heap.std() * random.standard_normal(heap.shape, np.float32)
        taken = seconds(lambda heap=heap: classifier.to_label(heap, 10))
        print(f"\n{1000 * taken:,.0f} ms to pick 10 of {rows:,} vectors")


if __name__ == "__main__":
    parser = sets_parser(__doc__, draws=40)
    parser.add_argument("--backbone", default="balanced")
    arguments = parser.parse_args()
    sets = photo_sets(arguments.sets, arguments.backbone, arguments.work)
    report(Model.pretrained(arguments.backbone), sets, arguments.draws)
