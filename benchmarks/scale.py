"""Every vector command, route and library call, on a usual input and on one about ten times its size.

    python benchmarks/scale.py [usual] [large]

The vectors are generated. Peak memory is the whole process's: for a command its own, for a library call this
script's, and for a route the server's. The large case needs about 10 GB of memory and 8 GB of disk.
"""

import csv
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import orjson
from common import Client, call, command, form, serving

from hallucinator import Classifier, Evidence, Model

SIZES = {  # Classes (four in five become base classes), rows a class, width, shots, queries.
    "usual": (125, 480, 512, 5, 1000),
    "large": (1250, 480, 2048, 100, 10_000),
}
COLUMNS = 64


def measure(folder: Path, n_classes: int, n_rows: int, width: int, n_shots: int, n_queries: int) -> None:
    random = np.random.default_rng(0)
    attributes = random.normal(size=(n_classes + 20, COLUMNS)).round(2)
    means = (attributes @ random.normal(size=(COLUMNS, width)) / width**0.5).astype(np.float32)

    def sample(number: int, n: int) -> np.ndarray:
        return means[number] + random.standard_normal((n, width), np.float32)

    features = np.concatenate([sample(number, n_rows).astype(np.float16) for number in range(n_classes)])
    np.savez(folder / "v.npz", features=features, labels=np.arange(n_classes).repeat(n_rows))
    del features
    with (folder / "a.csv").open("w") as file:
        csv.writer(file).writerows(
            [["class", *(f"a{n}" for n in range(COLUMNS))], *([n, *attributes[n]] for n in range(n_classes))]
        )
    command("import", folder / "v.npz", "-o", folder / "c.h5", "--attributes", folder / "a.csv")
    command("inspect", folder / "c.h5")
    command("train", folder / "c.h5", "-o", folder / "model", "--fit-on", "train+val")
    command("evaluate", folder / "c.h5", "--model", folder / "model")

    model = call("`Model.load`", partial(Model.load, folder / "model"))
    shots = {f"new {n}": sample(n_classes + n, n_shots) for n in range(20)}
    evidence, queries = {label: Evidence(features=rows) for label, rows in shots.items()}, sample(0, n_queries)
    call("`fit`, 20 classes", partial(model.fit, evidence))
    classifier = call("`fit` with `include_base`", partial(model.fit, evidence, include_base=True))
    call("`update`", partial(model.update, classifier, {"told": Evidence(attributes=attributes[-1])}))
    every = model.fit(evidence, True, model.summary()["n_synthetic"])
    call(
        "The same with no cap on `n_synthetic`",
        partial(model.update, every, {"told": Evidence(attributes=attributes[-1])}),
    )
    call("`augment`, 20 x 300", partial(model.augment, evidence))
    call("`predict_proba`", partial(classifier.predict_proba, queries))
    call("`classify`", partial(classifier.classify, queries))
    call("`save`", partial(classifier.save, folder / "classifier"))
    call("`Classifier.load`", partial(Classifier.load, folder / "classifier"))

    classes = [{"label": label, "features": rows} for label, rows in shots.items()]
    rounded = {"features": queries.round(3)}
    with serving(folder / "model") as server:
        for method, path, body in [
            ("POST", "/augment", {"classes": classes}),
            ("POST", "/augment?format=npz", {"classes": classes}),
            ("POST", "/plot", {"classes": classes}),
            ("PUT", "/classifiers/c", {"classes": classes, "include_base": True}),
            ("PUT", "/classifiers/c/classes/told", {"attributes": attributes[-1]}),
            ("POST", "/classify", {"classifier": "c", "queries": rounded}),
            ("POST", "/classify", form(("classifier", "c"), ("queries", queries))),
            *(
                ("GET", path, None)
                for path in ("/model", "/classifiers", "/classifiers/c/file", "/classifiers/c/classes")
            ),
            ("DELETE", "/classifiers/c/classes/told", None),
            ("DELETE", "/classifiers/c", None),
        ]:
            data = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY) if isinstance(body, dict) else body
            call(
                f"`{method} {path}`{', .npy' * isinstance(body, bytes)}",
                partial(Client(server.port).ok, method, path, data),
                server.pid,
            )


if __name__ == "__main__":
    for size in sys.argv[1:] or SIZES:
        print(f"{size}: classes, rows a class, width, shots, queries = {SIZES[size]}")
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), *SIZES[size])
