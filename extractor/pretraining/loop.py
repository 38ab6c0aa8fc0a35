"""The training loop, for one process or for each of those that `torchrun` starts."""

import logging
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from data_cache.common.progress import progress
from extractor.backbones import networks
from extractor.backbones.spec import Stem
from extractor.photos.preprocessing import Preprocessing
from extractor.pretraining import checkpoint
from extractor.pretraining.augment import augment
from extractor.pretraining.bank import Bank
from extractor.pretraining.checkpoint import Standing
from extractor.pretraining.objective import Objective
from extractor.pretraining.recipes import Recipe
from extractor.pretraining.validation import one_shot_accuracy

log = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 5
_MOST_VALIDATIONS = 30
_WARM_UP_SHARE = 0.05


@dataclass(frozen=True)
class Examples:
    """Rows of the bank, and their classes numbered from zero."""

    rows: Tensor
    labels: Tensor


class Trainer:
    """Each step is seeded by its number, so a resumed run repeats an unbroken one."""

    def __init__(
        self,
        recipe: Recipe,
        stem: Stem,
        steps: Preprocessing,
        bank: Bank,
        train: Examples,
        device: torch.device,
        seed: int,
    ) -> None:
        self._recipe, self._steps, self._bank, self._train, self._device, self._seed = (
            recipe,
            steps,
            bank,
            train,
            device,
            seed,
        )
        together = distributed.is_initialized()
        self._rank, self._world = (distributed.get_rank(), distributed.get_world_size()) if together else (0, 1)
        self.batch_size = max(1, min(recipe.batch_size, len(train.rows)) // (8 * self._world)) * 8 * self._world
        self._epoch_steps = max(1, len(train.rows) // self.batch_size)
        self._order: tuple[int, Tensor] | None = None

        torch.manual_seed(seed)
        objective = Objective(stem, int(train.labels.max()) + 1, auxiliary=recipe.auxiliary)
        self._objective: Objective = objective.to(device).to(memory_format=torch.channels_last)
        self._loss: Any = DistributedDataParallel(self._objective) if together else self._objective
        self._augment: Any = augment
        if device.type == "cuda":
            torch.backends.cudnn.benchmark = True
            self._loss = torch.compile(self._loss, mode="default" if together else "reduce-overhead")
            self._augment = torch.compile(augment)
        parameters = self._objective.parameters()
        self._optimiser: torch.optim.Optimizer = (
            torch.optim.Adam(parameters, fused=True)
            if recipe.optimiser == "adam"
            else torch.optim.SGD(parameters, momentum=0.9, nesterov=True, weight_decay=5e-4, fused=True)
        )

    def run(self, validation: Examples, checkpoint_path: Path) -> Standing:
        """Train to the end, from the checkpoint if there is one. Only the first process validates and saves."""
        standing = checkpoint.restore(checkpoint_path, self._objective, self._optimiser)
        total = self._recipe.epochs * self._epoch_steps
        between_validations = self._epoch_steps * math.ceil(self._recipe.epochs / _MOST_VALIDATIONS)
        save_at = time.monotonic() + _CHECKPOINT_SECONDS
        with progress("Pretraining", total, standing.step) as advance:
            while standing.step < total:
                self.step(standing.step)
                standing.step += 1
                advance(1)
                if self._rank == 0 and (standing.step % between_validations == 0 or standing.step == total):
                    self._validate(validation, standing)
                if self._rank == 0 and (started := time.monotonic()) > save_at:
                    checkpoint.save(checkpoint_path, standing, self._objective, self._optimiser)
                    # On a slow disk, keep saving under a twentieth of the time.
                    save_at = started + max(_CHECKPOINT_SECONDS, 20 * (time.monotonic() - started))
        return standing

    def step(self, number: int) -> None:
        """One update."""
        epoch, place = divmod(number, self._epoch_steps)
        if self._order is None or self._order[0] != epoch:
            shuffle = torch.Generator().manual_seed(hash((self._seed, epoch)))
            self._order = (epoch, torch.randperm(max(len(self._train.rows), self.batch_size), generator=shuffle))
        batch = self._order[1][place * self.batch_size : (place + 1) * self.batch_size] % len(self._train.rows)
        batch = batch[self._rank :: self._world]
        torch.manual_seed(hash((self._seed, number, self._rank)))
        images = networks.normalised(self._augment(self._bank.take(self._train.rows[batch])), self._steps)
        labels = self._train.labels[batch].to(self._device, non_blocking=True)

        self._optimiser.param_groups[0]["lr"] = self._rate(number)
        self._optimiser.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=self._device.type == "cuda"):
            loss = self._loss(images.contiguous(memory_format=torch.channels_last), labels)
        loss.backward()
        self._optimiser.step()

    def _rate(self, step: int) -> float:
        """Adam's halves every tenth of the run. SGD's follows the batch size, warms up, and falls as a cosine."""
        done = (step + 0.5) / (self._recipe.epochs * self._epoch_steps)
        if self._recipe.optimiser == "adam":
            return self._recipe.rate * 0.5 ** int(10 * done)
        peak = self._recipe.rate * self.batch_size / 256
        return peak * min(1, done / _WARM_UP_SHARE) * (1 + math.cos(math.pi * done)) / 2

    def _validate(self, validation: Examples, standing: Standing) -> None:
        """Keep the weights if they are the best so far. With no validation classes, the last are."""
        network, accuracy, epoch = self._objective.network.eval(), 0.0, standing.step // self._epoch_steps
        if len(validation.rows):
            parts = validation.rows.split(self.batch_size)
            features = torch.cat([networks.forward(network, self._bank.take(part), self._steps) for part in parts])
            accuracy = one_shot_accuracy(features.cpu(), validation.labels)
            log.info("Epoch %d: %.1f%% one-shot accuracy on validation classes", epoch, 100 * accuracy)
        network.train()
        if accuracy >= standing.best_accuracy:
            standing.best_epoch, standing.best_accuracy = epoch, accuracy
            standing.best_weights = {name: t.to("cpu", copy=True) for name, t in network.state_dict().items()}
