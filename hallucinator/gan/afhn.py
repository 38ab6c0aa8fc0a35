"""AFHN: Li, Zhang, Li and Fu, "Adversarial Feature Hallucination Networks for Few-Shot Learning", CVPR 2020.

A conditional WGAN turns a class's prototype and noise into more of its features. One regulariser asks the
fakes to classify real queries; another asks different noise to give different fakes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from hallucinator.core.networks import Generator, Mlp
from hallucinator.core.records import Record
from hallucinator.core.space import unit
from hallucinator.gan.stepping import Adam, graphed
from hallucinator.gan.wasserstein import adversarial_loss, critic_loss

_SMALLEST_DIVERSITY = 1e-6


@dataclass(frozen=True, eq=False)
class AfhnSettings(Record, tag="AfhnSettings"):
    """The defaults are section 4.1's: 60,000 tasks for the critic, and a generator step after every fifth."""

    cwgan: bool = True
    classification_weight: float = 1.0
    anti_collapse_weight: float = 1.0
    temperature: float = 1.0
    steps: int = 12_000
    critic_steps: int = 5
    rate: float = 1e-5
    rate_stages: int = 5
    hidden: int = 1024
    tasks: int = 1
    n_way: int = 5
    n_query: int = 15


@dataclass(frozen=True)
class Tasks:
    """condition: (tasks, n_way, c). real: (tasks, n_way, 1 or 2, width). query: (tasks, n_way, n_query, width)."""

    condition: Tensor
    real: Tensor
    query: Tensor


def classification_loss(fake: Tensor, query: Tensor, temperature: float = 1.0) -> Tensor:
    """Eq. 5 and 6: name each query's class by its cosine to one fake a class; summed over sets of fakes.

    fake: (tasks, n_way, sets, width). query: (tasks, n_way, n_query, width).
    """
    cosines = torch.einsum("tcqd,tnsd->stqcn", unit(query), unit(fake))
    own = (temperature * cosines).log_softmax(-1).diagonal(dim1=-2, dim2=-1)
    return -own.mean((1, 2, 3)).sum()


def anti_collapse_loss(fake: Tensor, noise: Tensor) -> Tensor:
    """The reciprocal, as Eq. 8 has it, of Eq. 7: how unlike two fakes are, against how unlike their noise is."""

    def unlikeness(pairs: Tensor) -> Tensor:
        return 1 - cosine_similarity(pairs[..., 0, :], pairs[..., 1, :], dim=-1)

    diversity = (unlikeness(fake) / unlikeness(noise).clamp_min(_SMALLEST_DIVERSITY)).mean()
    return 1 / (diversity.abs() + _SMALLEST_DIVERSITY)


def generator_loss(fake: Tensor, noise: Tensor, tasks: Tasks, critic: Mlp | None, settings: AfhnSettings) -> Tensor:
    """Eq. 8, as the generator minimises it."""
    loss = fake.new_zeros(())
    if critic is not None:
        loss = loss + 2 * adversarial_loss(critic, tasks.condition, fake)
    if settings.classification_weight:
        loss = loss + settings.classification_weight * classification_loss(fake, tasks.query, settings.temperature)
    if settings.anti_collapse_weight:
        loss = loss + settings.anti_collapse_weight * anti_collapse_loss(fake, noise)
    return loss


def train(generator: Generator, draw: Callable[[], Tasks], settings: AfhnSettings) -> Iterator[int]:
    """Algorithm 1. Trains `generator` in place, and yields the number of steps taken after each."""
    sample = draw()
    device, width = sample.real.device, sample.real.shape[-1]
    critic = Mlp.create(sample.condition.shape[-1], [width, settings.hidden, 1], device) if settings.cwgan else None
    optimisers = [Adam(part.trainable(), settings.rate) for part in (generator, critic) if part is not None]

    def hallucinate(tasks: Tasks) -> tuple[Tensor, Tensor]:
        """Eq. 3: two fakes a class."""
        noise = torch.randn(*tasks.condition.shape[:-1], 2, generator.noise_width, device=device)
        return generator(tasks.condition, noise), noise

    def step() -> None:
        if critic is not None:
            for _ in range(settings.critic_steps):
                with torch.no_grad():
                    fake, _noise = hallucinate(tasks := draw())
                optimisers[1].minimise(2 * critic_loss(critic, tasks.condition, tasks.real, fake))
        fake, noise = hallucinate(tasks := draw())
        optimisers[0].minimise(generator_loss(fake, noise, tasks, critic, settings))

    run = graphed(step, device)
    for number in range(settings.steps):
        for optimiser in optimisers:
            optimiser.scale_rate(0.5 ** (number * settings.rate_stages // settings.steps))
        run()
        yield number + 1
