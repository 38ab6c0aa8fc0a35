"""Fit the untrained recipe's constants, and write them into the package.

    python benchmarks/fit_constants.py SETS --work FOLDER [--backbone balanced]

SETS holds one folder for each data set, as `NAME/images/class_name/photo.jpg`, with `NAME/descriptions.csv` for
`best`. docs/methods.md lists the sets that the stored constants come from.
They must not be among those that the results are measured on.

Episodes of many shapes are drawn from each set and run through the recipe itself. The classifier's constants minimise
their cross-entropy, and those of `unknown` the quantile loss of their known photos.
"""

import argparse
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import safetensors.torch
import torch
from common import descriptions_of, photo_sets
from torch import Tensor
from torch.nn.functional import cross_entropy

from data_cache.cache.contents import Cache, Source
from extractor.backbones.presets import SHORT_NAMES
from hallucinator.core.labelled import LabelledSet
from hallucinator.core.novelty import RATES
from hallucinator.core.space import unit
from hallucinator.core.support import DESCRIPTIONS, Semantics, Support
from hallucinator.encoders import Encoders
from hallucinator.recipes.untrained import constants as stored
from hallucinator.recipes.untrained.constants import PLAIN, Constants
from hallucinator.recipes.untrained.recipe import Untrained
from hallucinator.recipes.untrained.strangers import LeftOut

FILE = Path(stored.__file__).with_suffix(".safetensors")
SHOTS = (1, 1, 1, 2, 3, 5, 5, 8, 12)
QUERIES = 4
CONTEXT = 8
STEPS, EPISODES_PER_STEP = 400, 8
WORD_FIELDS = ("words_alone", "word_trust", "word_sharpness", "words_beside")
CLASSIFIER_FIELDS = ("output_odds", "block_evidence", "log_ridge", "log_sharpness", "balance")


@dataclass(frozen=True)
class PhotoSet:
    """One data set's vectors, in the recipe's space."""

    source: Source
    labelled: LabelledSet

    def episode(self, fewest_classes: int, without_shots: float | None = None) -> tuple[Support, Tensor, Tensor]:
        """A support, queries and their classes. In a third of the episodes the classes have unequal shots.

        With `without_shots`, every class has its description, and about that share of them have nothing else.
        """
        labelled = self.labelled
        n_way = max(random.randint(fewest_classes, len(labelled.names)) for _ in range(fewest_classes))
        classes = labelled.draw_classes(1, n_way)
        counts = torch.tensor(random.choices(random.choices(SHOTS, k=2 if random.random() < 1 / 3 else 1), k=n_way))
        counts = counts.minimum(labelled.counts[classes[0]] - QUERIES)
        present = {} if without_shots is None else {DESCRIPTIONS: counts > 0}
        if without_shots:
            counts = counts * (torch.rand(n_way) > without_shots)
        rows = labelled.draw_rows(classes, QUERIES + int(counts.max()))
        queries = labelled.features[rows[0, :, :QUERIES].flatten()]
        targets = torch.arange(n_way).repeat_interleave(QUERIES)
        return labelled.support(classes, rows[..., QUERIES:], counts, present), queries, targets


def fit(caches: list[Cache], descriptions: list[dict[str, Semantics]], *, plain: bool) -> Constants:
    """Plain constants see only each backbone's usual output, with no mean taken away."""
    random.seed(0)
    torch.manual_seed(0)
    widths = [next(iter(cache.source.blocks.values())) if plain else cache.source.width for cache in caches]
    vectors = [unit(torch.from_numpy(cache.features[:, :width])) for cache, width in zip(caches, widths, strict=True)]
    mean = torch.zeros(0) if plain else torch.stack([rows.mean(0) for rows in vectors]).mean(0)
    sets = []
    for cache, rows, words in zip(caches, vectors, descriptions, strict=True):
        labels = torch.from_numpy(cache.index.labels)
        # Users' photos had no part in the mean, so a set is centred on the others'.
        centre = 0 if plain else (mean * len(caches) - rows.mean(0)) / (len(caches) - 1)
        labelled = LabelledSet(cache.index.class_names, unit(rows - centre)[labels.argsort()], labels.bincount(), words)
        sets.append(PhotoSet(Source("", rows.shape[1]) if plain else cache.source, labelled))
    constants = fit_unknown(fit_classifier(starting_point(sets, mean), sets), sets)
    return fit_words(constants, sets) if all(descriptions) else constants


def starting_point(sets: list[PhotoSet], mean: Tensor) -> Constants:
    """The usual distances are the medians over the sets. The usual outputs begin with half of the weight."""
    within = torch.stack([each.labelled.residuals.square().sum(1).mean() for each in sets])
    likeness = [(each.labelled.means @ each.labelled.means.T).triu(1) for each in sets]
    between = torch.stack([1 - pairs[pairs != 0].mean() for pairs in likeness])
    first = torch.eye(CONTEXT)[0]
    return Constants(
        mean,
        usual_within=within.median(),
        within_share=(within / between).median(),
        output_odds=torch.zeros(3),
        block_evidence=torch.tensor(1.0),
        log_ridge=-2 * first,
        log_sharpness=2 * first,
        balance=torch.zeros(2, 2),
        words_alone=torch.tensor([4.0, 0.0]),
        word_trust=torch.tensor([2.0, -1.0]),
        word_sharpness=torch.zeros(2),
        words_beside=torch.tensor([[4.0, 0, 0, 0, 0], [0.0, 0, 0, 0, 0]]),
        # Only once the average photo is taken away does what the classes share set their domain apart from others.
        overall_share=torch.tensor(0.85 if len(mean) else 0.3),
        typical=torch.zeros(CONTEXT + 3),
        log_width=-1.5 * torch.eye(CONTEXT + 3)[0],
        thresholds=torch.zeros(len(RATES)),
    )


def fit_classifier(start: Constants, sets: list[PhotoSet]) -> Constants:
    def loss(constants: Constants) -> Tensor:
        support, queries, targets = (chosen := random.choice(sets)).episode(fewest_classes=2)
        weights, bias = Untrained.of(chosen.source, constants).fit(support)
        return cross_entropy(queries @ weights[0].T + bias, targets)

    return minimise(loss, start, CLASSIFIER_FIELDS, rate=0.06)


def fit_words(start: Constants, sets: list[PhotoSet]) -> Constants:
    """Episodes have words alone, words and shots, or shots for some classes only. Some have shuffled words."""

    def loss(constants: Constants) -> Tensor:
        chosen, kind = random.choice(sets), random.choice(["alone", "both", "both", "some"])
        support, queries, targets = chosen.episode(
            fewest_classes=2, without_shots={"alone": 1, "some": 0.4}.get(kind, 0)
        )
        words = support.semantics[DESCRIPTIONS]
        if kind == "both" and random.random() < 0.25:
            shuffled = replace(words, values=words.values[:, torch.randperm(len(words.present))])
            support = replace(support, semantics={DESCRIPTIONS: shuffled})
        weights, bias = Untrained.of(chosen.source, constants).fit(support)
        return cross_entropy(queries @ weights[0].T + bias, targets)

    return minimise(loss, start, WORD_FIELDS, rate=0.08)


def fit_unknown(start: Constants, sets: list[PhotoSet]) -> Constants:
    cases = []
    for chosen in random.choices(sets, k=3000):
        support, queries, _ = chosen.episode(fewest_classes=1)
        left_out = LeftOut.of(support, start)
        test = Untrained.of(chosen.source, start).resemblance(support)
        scores = replace(test, space=replace(test.space, mean=None), lift=0 * test.lift).familiarity(queries)
        cases.append((left_out.context, (torch.from_numpy(scores) - left_out.by_class.mean()) / left_out.scale))
    contexts = torch.cat([context.expand(len(gaps), -1) for context, gaps in cases])
    gaps = torch.cat([gaps for _, gaps in cases])

    # One shot shows least of a set, so sets stray furthest from the rate there. A lower aim keeps the worst in bounds.
    rates = 0.05 - 0.033 * (contexts[:, 2] + 0.4)

    def quantile_loss(errors: Tensor, share: Tensor | float) -> Tensor:
        return torch.maximum(share * errors, (share - 1) * errors).mean()

    def loss(constants: Constants) -> Tensor:
        rows = torch.randint(len(gaps), (500,))
        errors = gaps[rows] - contexts[rows] @ constants.typical
        width = (contexts[rows] @ constants.log_width).exp()
        return 10 * quantile_loss(errors, 0.5) + 40 * quantile_loss(errors + width, rates[rows])

    fitted = minimise(loss, start, ("typical", "log_width"), rate=0.03)
    in_widths = (gaps - contexts @ fitted.typical) / (contexts @ fitted.log_width).exp()
    return replace(fitted, thresholds=in_widths.quantile(torch.tensor(RATES)))


def minimise(loss: Callable[[Constants], Tensor], start: Constants, fields: tuple[str, ...], rate: float) -> Constants:
    """Adam with a falling rate. A slight pull towards the start keeps a dozen sets from being learnt by heart."""
    free = {name: getattr(start, name).clone().requires_grad_() for name in fields}
    optimiser = torch.optim.Adam(free.values(), rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, STEPS)
    for _ in range(STEPS):
        optimiser.zero_grad()
        pull = sum((value - getattr(start, name)).square().sum() for name, value in free.items())
        mean = sum(loss(replace(start, **free)) for _ in range(EPISODES_PER_STEP)) / EPISODES_PER_STEP
        (mean + 3e-4 * pull).backward()
        optimiser.step()
        schedule.step()
    return replace(start, **{name: value.detach() for name, value in free.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--backbone", action="append", choices=[*SHORT_NAMES, PLAIN])
    arguments = parser.parse_args()
    for name in arguments.backbone or [*SHORT_NAMES, PLAIN]:
        backbones = ["fast", "balanced"] if name == PLAIN else [name]
        caches = [cache for each in backbones for cache in photo_sets(arguments.sets, each, arguments.work).values()]
        encoders, words = Encoders(caches[0].source, None, "cpu"), [{} for _ in caches]
        if encoders.reads_words:
            sentences = [list(each.values()) for each in descriptions_of(arguments.sets).values()]
            words = [{DESCRIPTIONS: Semantics.of(each, encoders.embed_text)} for each in sentences]
        fitted = fit(caches, words, plain=name == PLAIN)
        tensors = safetensors.torch.load(FILE.read_bytes()) if FILE.exists() else {}
        tensors |= {f"{SHORT_NAMES.get(name, PLAIN)}/{field}": value for field, value in vars(fitted).items()}
        FILE.write_bytes(safetensors.torch.save(tensors))
        print(name, replace(fitted, mean=fitted.mean[:0]), flush=True)
