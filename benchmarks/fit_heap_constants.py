"""Fit the constants that say how far to trust a heap of unlabelled photos, and write them into the package.

    python benchmarks/fit_heap_constants.py SETS WORD_SETS --work FOLDER

SETS is as for `fit_constants.py`, and is embedded with `balanced`. WORD_SETS is embedded with `best`, for classes that
have only descriptions. The heap's share maximises a smooth accuracy, and its expected gain is fitted to the real one.
"""

import argparse
import json
import random
from dataclasses import replace
from pathlib import Path

import heaps
import torch
from common import descriptions_of, photo_sets
from torch import Tensor

from hallucinator import Model
from hallucinator.fitting.unlabelled import refining
from hallucinator.fitting.unlabelled.refining import Proposal

STEPS, BATCH = 600, 16


def cases(folder: Path, backbone: str, work: Path, shots: tuple[int, ...], draws: int) -> list[tuple]:
    """For each draw: the first classifier, the heap's proposal, and queries in the space with their classes."""
    model, caches, found = Model.pretrained(backbone), photo_sets(folder, backbone, work), []
    builder, sentences = model.builder, descriptions_of(folder)
    for name, cache in caches.items():
        for seed in range(draws):
            n_shot, kind = shots[seed % len(shots)], ("uneven", "one class", "uneven")[seed % 3]
            drawn = heaps.draw(cache, n_shot, kind, heaps.others_than(name, caches), seed)
            first = model.fit(drawn.evidence(None if n_shot else list(sentences[name].values())))
            # A classifier's own tensors are made in inference mode, and cannot take part in a gradient.
            first = replace(first, weights=first.weights.clone(), bias=first.bias.clone(), unlabelled=drawn.heap)
            fitter = builder.fitter_for(first.evidence)
            support = builder.episode(fitter, first.evidence, first.options)[1]
            if proposal := Proposal.of(first, support, fitter.recipe.gains(support)[0]):
                found.append((first, proposal, first.space(torch.from_numpy(drawn.queries)), torch.tensor(drawn.truth)))
    return found


def loss(constants: Tensor, case: tuple) -> Tensor:
    """The expected gain is of the heap, so only draws that score the heap itself can fit it."""
    first, proposal, queries, truth = case
    by_class = 1 / truth.bincount(minlength=len(first.labels)).clamp_min(1)

    weights, bias = proposal.mixed(first, proposal.share(constants))
    logits = queries @ weights.T + bias
    chances = (3 * logits).softmax(1).gather(1, truth[:, None])[:, 0]
    before = (queries @ first.weights.T + first.bias).argmax(1) == truth
    gain = (logits.argmax(1) == truth).float().mean() - before.float().mean()
    miss = 10 * (proposal.expected_gain(proposal.heap @ weights.T + bias, constants) - gain).square()
    return miss * (len(queries) <= len(first.unlabelled)) - 3 * chances @ by_class[truth] / by_class[truth].sum()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument("word_sets", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    arguments = parser.parse_args()
    everything = cases(arguments.sets, "balanced", arguments.work, (1, 5, 1, 2, 10), 75)
    everything += cases(arguments.word_sets, "best", arguments.work, (0,), 15)
    random.seed(0)
    fitted = torch.zeros(2, len(everything[0][1].signs), requires_grad=True)
    optimiser = torch.optim.Adam([fitted], 0.12)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, STEPS)
    for _ in range(STEPS):
        optimiser.zero_grad()
        mean = sum(loss(fitted, case) for case in random.sample(everything, BATCH)) / BATCH
        (mean + 1e-4 * fitted.square().sum()).backward()
        optimiser.step()
        schedule.step()
    text = json.dumps([[round(value, 3) for value in row] for row in fitted.tolist()])
    Path(refining.__file__).with_name("constants.json").write_text(text + "\n")
    print(text)
