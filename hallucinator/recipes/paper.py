"""The `paper` recipe: AFHN and ZSML as published, on the backbone's raw features."""

from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor

from data_cache.common.progress import follow
from hallucinator.core.labelled import LabelledSet
from hallucinator.core.networks import Mlp, Seed, seeded_noise
from hallucinator.core.records import Record
from hallucinator.core.space import Space, unit
from hallucinator.core.support import SHOTS, Hallucination, Support
from hallucinator.gan import afhn, zsml
from hallucinator.recipes.generating import Generating
from hallucinator.recipes.head import HeadSettings
from hallucinator.recipes.protocol import Linear

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class PaperSettings(Record, tag="PaperSettings"):
    """`real_is_another_member` departs from Eq. 4, whose real sample is the prototype itself."""

    few_shot: afhn.AfhnSettings = field(default_factory=afhn.AfhnSettings)
    zero_shot: zsml.ZsmlSettings = field(default_factory=zsml.ZsmlSettings)
    head: HeadSettings = field(default_factory=lambda: HeadSettings(300, scale=1.0, penalty=1 / 300, steps=30))
    n_shot: int = 1
    real_is_another_member: bool = False


@dataclass(frozen=True, eq=False)
class Paper(Generating, Record, tag="Paper"):
    """One generator for shots, and one for each kind of semantics, whose mean unit row is in `usual_rows`."""

    name: ClassVar[str] = "paper"

    space: Space
    head: HeadSettings
    networks: dict[str, Mlp]
    usual_rows: dict[str, Tensor]

    @property
    def head_settings(self) -> HeadSettings:
        """How the head is fitted."""
        return self.head

    def augment(self, support: Support, n: int, seed: Seed) -> Tensor:
        """The generators already work on backbone vectors."""
        return self.hallucinate(support, n, seed)

    def simpler(self) -> dict[str, Linear]:
        """The papers' ablations need training of their own."""
        return {}

    def generate(self, support: Support, n: int, seed: Seed) -> Hallucination:
        """A class with several kinds of evidence draws from their generators in turn.

        A base class with semantics is generated from them alone, as ZSML does for seen classes.
        """
        means = support.means
        conditions = {
            kind: (_condition(each.values, self.usual_rows[kind]), each.present)
            for kind, each in support.semantics.items()
        }
        told = torch.stack([torch.zeros_like(support.is_base), *(mask for _, mask in conditions.values())]).any(0)
        conditions[SHOTS] = means, (support.counts > 0) & ~(support.is_base & told)
        masks = torch.stack([mask for _, mask in conditions.values()])
        turns = torch.arange(n, device=means.device) % masks.sum(0)[:, None]
        features = means.new_empty(*means.shape[:2], n, means.shape[2])
        for (kind, (condition, mask)), turn in zip(conditions.items(), masks.cumsum(0) - 1, strict=True):
            network, classes = self.networks[kind], mask.nonzero()[:, 0]
            # The hidden layers may be far wider than the features, so a few classes are generated at a time.
            for some in classes.split(max(1, _ROWS_AT_ONCE // max(1, n * len(means)))) if len(classes) else ():
                marked = torch.zeros_like(mask).index_fill_(0, some, True)
                own = marked[:, None] & (turns == turn[:, None])
                fakes = network(condition[:, marked], seeded_noise(n, network.noise_width, seed, marked))
                features[:, own] = fakes[:, own[marked]]
        return Hallucination(features, torch.zeros_like(means), means.new_zeros(means.shape[:2]))


def fit(base: LabelledSet, settings: PaperSettings) -> Paper:
    """Train every generator on backbone vectors. The last ReLU is kept only if no feature is negative."""
    rectified = bool(base.features.min() >= 0)
    networks = {SHOTS: _train_afhn(base, settings, rectified)}
    usual_rows = {}
    for kind in base.semantics:
        rows = (told := base.having([kind])).semantics[kind].values
        usual_rows[kind] = unit(rows).mean(0)
        networks[kind] = _train_zsml(told, _condition(rows, usual_rows[kind]), kind, settings.zero_shot, rectified)
    return Paper(Space(), settings.head, networks, usual_rows)


def _condition(rows: Tensor, usual: Tensor) -> Tensor:
    """Unit rows, as the benchmarks distribute attributes, centred and enlarged to stand beside the noise."""
    return unit(unit(rows) - usual) * rows.shape[-1] ** 0.5


def _train_afhn(base: LabelledSet, recipe: PaperSettings, rectified: bool) -> Mlp:
    settings, width = recipe.few_shot, base.features.shape[1]
    generator = Mlp.create(width, [width, settings.hidden, width], base.features.device, rectified=rectified)

    def draw() -> afhn.Tasks:
        classes = base.draw_classes(settings.tasks, min(settings.n_way, len(base.names)))
        rows = base.features[base.draw_rows(classes, recipe.n_shot + settings.n_query)]
        prototype, query = rows[..., : recipe.n_shot, :].mean(-2), rows[..., recipe.n_shot :, :]
        real = query[..., :2, :] if recipe.real_is_another_member else prototype[..., None, :]
        return afhn.Tasks(prototype, real, query)

    follow("AFHN", afhn.train(generator, draw, settings), settings.steps)
    return generator.frozen()


def _train_zsml(base: LabelledSet, conditions: Tensor, kind: str, settings: zsml.ZsmlSettings, rectified: bool) -> Mlp:
    columns, width = conditions.shape[1], base.features.shape[1]
    widths = [columns, settings.hidden, settings.hidden, width]
    generator = Mlp.create(columns, widths, base.features.device, rectified=rectified)
    generator.biases[-1].detach().copy_(base.features.mean(0))
    follow(f"ZSML on {kind}", zsml.train(generator, base, conditions, settings), settings.steps)
    return generator.frozen()
