"""Each step of the working loop, through the command line, Python and HTTP, with time and peak memory.

    python benchmarks/loop.py IMAGES [--photos 100 10000]

IMAGES holds class folders. Five photos a class are the examples, and a draw from the rest is both the heap and the
folder to score. The cache folder starts with the backbone prepared, and with no vector.
"""

import argparse
import os
import random
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import HALLUCINATE, Client, call, command, form, running

from hallucinator import Evidence, FewShotClassifier, Model, score
from hallucinator.labelling.embedding import embed_all
from hallucinator.labelling.heap import photos_in


def lay_out(images: Path, work: Path, n_photos: int) -> None:
    rest = []
    for folder in sorted(images.iterdir()):
        photos = sorted(folder.iterdir())
        (work / "examples" / folder.name).mkdir(parents=True)
        (work / "heap" / folder.name).mkdir(parents=True)
        for photo in photos[:5]:
            shutil.copy(photo, work / "examples" / folder.name)
        rest += photos[5:]
    for photo in random.Random(0).sample(rest, n_photos):
        shutil.copy(photo, work / "heap" / photo.parent.name)


def commands(work: Path) -> None:
    heap, examples, saved = work / "heap", work / "examples", work / "sorter"
    again = partial(command, "classify", heap, "--classifier", saved)
    command("classify", heap, "--examples", examples, "--unlabelled", heap, "--save", saved, name="Teach and label")
    again("--to-label", 10, name="`--to-label 10`")
    shutil.copy(first := photos_in([heap])[0], examples / first.parent.name)
    again("--examples", examples, "--save", saved, name="Correct, and label again")
    command("score", examples, "--report", work / "report.html", name="`score` the examples, with a report")
    command("score", heap, "--classifier", saved, name="`score` the classifier on the heap")
    command("score", heap, "--report", work / "report.html", name="`score` the heap by itself, with a report")
    command("examples", saved, name="`examples`")
    again("--sort-into", work / "sorted", "--csv", work / "answers.csv", name="`--sort-into` and `--csv`")
    command("export", saved, "-o", work / "sorter.onnx", name="`export`")


def calls(model: Model, work: Path) -> None:
    paths, examples = photos_in([work / "heap"]), photos_in([work / "examples"])
    vectors, labels = embed_all(model, paths)[1], np.array([path.parent.name for path in paths])
    shots, owners = embed_all(model, examples)[1], np.array([path.parent.name for path in examples])
    evidence, label = {str(name): Evidence(features=shots[owners == name]) for name in set(owners)}, str(labels[0])
    classifier = call("`fit` with the heap", partial(model.fit, evidence, unlabelled=vectors))
    call("`update(extend=)`", partial(model.update, classifier, extend={label: Evidence(features=vectors[1])}))
    call("`to_label`", partial(classifier.to_label, vectors, 10))
    call("`score`", partial(score, work / "heap", model=model))
    call("`FewShotClassifier.fit`", partial(FewShotClassifier().fit, vectors, labels))
    call("`Model.export`", partial(model.export, classifier, work / "sorter.onnx"))

    taught = [(str(name), shots[owners == name]) for name in set(owners)]
    every = [(str(name), vectors[labels == name][:1000]) for name in set(labels)]
    with running([HALLUCINATE, "serve", "--port", 0, "--store", work / "store"]) as server:
        for name, method, path, body in [
            ("`PUT` with the heap", "PUT", "/classifiers/c", form(*taught, ("unlabelled", vectors))),
            ("`POST` a photo to a class", "POST", f"/classifiers/c/classes/{label}", form(("images", paths[1]))),
            ("`GET` the examples", "GET", "/classifiers/c/examples", None),
            (
                "`/classify` with `to_label`",
                "POST",
                "/classify",
                form(("classifier", "c"), ("to_label", 10), ("queries", vectors)),
            ),
            ("`/score`", "POST", "/score", form(*every)),
            ("`GET` the ONNX file", "GET", "/classifiers/c/onnx", None),
        ]:
            call(name, partial(Client(server.port).ok, method, path, body), server.pid)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", type=Path)
    parser.add_argument("--photos", type=int, nargs="+", default=[100, 10_000])
    arguments = parser.parse_args()
    for count in arguments.photos:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["HALLUCINATE_CACHE"] = f"{scratch}/cache"
            backbone = call("Prepare the backbone, once", Model.pretrained)
            lay_out(arguments.images, Path(scratch), count)
            print(f"{count:,} photos")
            commands(Path(scratch))
            calls(backbone, Path(scratch))
