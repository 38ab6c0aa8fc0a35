"""The named backbones on a CPU, beside the same networks in plain PyTorch and on ONNX Runtime as it comes.

    python benchmarks/embedding.py speed PHOTOS
    python benchmarks/embedding.py start-up PHOTOS
    python benchmarks/embedding.py accuracy FOLDER... --work WORK
    python benchmarks/embedding.py export FOLDER... --work WORK [--python PYTHON]

Each FOLDER holds class folders. PYTHON is one that has only onnxruntime and Pillow.
To hold an AVX-512 processor to AVX2, run this in a virtual machine that hides those instructions: ONNX Runtime has no
switch for it.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from common import compare, hallucinate
from PIL import Image

from data_cache.cache.hdf5 import read_cache
from data_cache.common.vectors import Array
from extractor.backbones.cpu.tracing import traced
from extractor.backbones.loading import from_hub
from extractor.backbones.networks import Embedder
from extractor.backbones.presets import SHORT_NAMES
from hallucinator import Evidence, Model, extract
from hallucinator.labelling.heap import photos_in

PLAIN_SCRIPT = """
import sys, timm, torch
from PIL import Image
network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, num_classes=0, img_size=224).eval()
transform = timm.data.create_transform(224, interpolation="bicubic", crop_pct=1)
with torch.inference_mode():
    print((network(transform(Image.open(sys.argv[1]).convert("RGB"))[None]) @ torch.ones(384, 5)).argmax())
"""
WITHOUT_TORCH = """
import json, sys
import numpy as np, onnxruntime
from PIL import Image, ImageOps
session = onnxruntime.InferenceSession(sys.argv[1])
photos = (np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB")) for path in json.load(sys.stdin))
print(json.dumps([int(session.run(None, {"pixels": photo[None]})[0].argmax()) for photo in photos]))
"""


def in_turns(works: list[Callable[[], object]], turns: int) -> list[float]:
    """Each one's median time. They take turns, so that all meet the same noise from the machine."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(turns + 1):
        for work, own in zip(works, times, strict=True):
            started = time.perf_counter()
            work()
            own.append(time.perf_counter() - started)
    return [statistics.median(own[1:]) for own in times]


def speed(name: str, arguments: argparse.Namespace) -> None:
    photos, model, network = (
        photos_in(arguments.folders)[:32],
        Model.pretrained(name),
        from_hub(SHORT_NAMES[name], None)[0],
    )
    transform = timm.data.create_transform(224, interpolation="bicubic", crop_pct=1, mean=(0, 0, 0), std=(1, 1, 1))
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or it would slow the next in turn.
    graph = traced(network, torch.zeros(1, 3, 224, 224), "images", ["features"]).SerializeToString()
    session = onnxruntime.InferenceSession(graph, options)

    def load(paths: list[Path]) -> torch.Tensor:
        return torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])

    @torch.inference_mode()
    def plain(paths: list[Path]) -> object:
        return network(load(paths))

    def as_it_comes(paths: list[Path]) -> object:
        return [session.run(None, {"images": load([path]).numpy()}) for path in paths]

    for paths, turns in ((photos[:1], 15), (photos, 2)):
        taken = in_turns([partial(work, paths) for work in (model.embed, plain, as_it_comes)], turns)
        ours, *theirs = (each / len(paths) for each in taken)
        for beside, each in zip(("PyTorch", "ONNX Runtime"), theirs, strict=True):
            compare(f"`{name}`, {len(paths)} at a time", ours, each, beside)


def start_up(name: str, arguments: argparse.Namespace) -> None:
    if name != "balanced":
        return
    photos, model = photos_in(arguments.folders)[:30], Model.pretrained()
    with tempfile.TemporaryDirectory() as folder:
        model.fit({str(n): Evidence(images=photos[n]) for n in range(5)}).save(saved := Path(folder, "saved"))

        def ours() -> None:  # A photo that was never seen, so that it is embedded.
            Image.open(photos.pop()).save(new := Path(folder, "new.jpg"), comment=str(time.time()))
            hallucinate("classify", new, "--classifier", saved)

        plain = partial(
            subprocess.run, [sys.executable, "-c", PLAIN_SCRIPT, photos[0]], check=True, capture_output=True
        )
        compare("A second `classify` of one photo", *in_turns([ours, plain], 5), "A plain timm script")


def embedded(name: str, folder: Path, work: Path) -> tuple[Array, Array, list[str]]:
    """Our vectors of a folder, their classes, and their paths."""
    extract(folder, path := work / name / f"{folder.parent.name}.h5", backbone=name)
    cache = read_cache(path)
    return np.array(cache.features), cache.index.labels, [str(folder / each) for each in cache.index.files.paths]


def drawn(labels: Array, n_shots: int, seed: int) -> dict[str, Array]:
    random = np.random.default_rng(seed)
    return {str(label): random.permutation(np.flatnonzero(labels == label))[:n_shots] for label in np.unique(labels)}


def accuracy(name: str, arguments: argparse.Namespace) -> None:
    """From 1 / 5 shots, on the same 40 draws: in float, in 8 bits, and taught in float but asked in 8 bits."""
    model = Model.pretrained(name)
    for folder in arguments.folders:
        ours, labels, paths = embedded(name, folder, arguments.work)
        if not (kept := arguments.work / name / f"{folder.parent.name}-float.npy").exists():
            plain = Embedder(from_hub(SHORT_NAMES[name], None)[0], model.encoders.spec.preprocessing)
            batches = (torch.tensor(batch.pixels) for batch in model.encoders.backbone().decode(paths))
            np.save(kept, torch.cat([plain(part) for batch in batches for part in batch.split(8)]).numpy())
        exact, cells = np.load(kept), []
        for taught, asked in ((exact, exact), (ours, ours), (exact, ours)):
            hits = np.zeros((2, 40))
            for (row, seed), _ in np.ndenumerate(hits):
                shots = drawn(labels, (1, 5)[row], seed)
                classifier = model.fit({label: Evidence(features=taught[rows]) for label, rows in shots.items()})
                hits[row, seed] = np.delete(classifier.logits(asked).argmax(1) == labels, list(shots.values())).mean()
            cells.append(" / ".join(f"{100 * each:.1f}" for each in hits.mean(1)))
        cosines = np.vecdot(ours, exact)
        print(f"| `{name}` | {folder.parent.name} | {' | '.join(cells)} | {cosines.mean():.4f}, {cosines.min():.4f} |")


def export(name: str, arguments: argparse.Namespace) -> None:
    """How often the exported file gives the library's label, on every fourth photo."""
    model = Model.pretrained(name)
    for folder in arguments.folders:
        vectors, labels, paths = embedded(name, folder, arguments.work)
        classifier = model.fit({label: Evidence(features=vectors[rows]) for label, rows in drawn(labels, 5, 0).items()})
        model.export(classifier, file := arguments.work / "exported.onnx")
        command = [arguments.python, "-c", WITHOUT_TORCH, file]
        answers = json.loads(subprocess.check_output(command, input=json.dumps(paths[::4]), text=True))
        same = classifier.logits(vectors[::4]).argmax(1) == answers
        print(f"| `{name}` | {folder.parent.name} | {same.sum()} of {len(same)} | {file.stat().st_size / 1e6:.0f} MB |")


if __name__ == "__main__":
    groups = {group.__name__.replace("_", "-"): group for group in (speed, start_up, accuracy, export)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("group", choices=groups)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--backbones", nargs="+", choices=SHORT_NAMES, default=SHORT_NAMES)
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "hallucinate-embedding"))
    parser.add_argument("--python", default=sys.executable)
    given = parser.parse_args()
    print(f"Instruction set: {torch.backends.cpu.get_cpu_capability()}")
    for backbone in given.backbones:
        groups[given.group](backbone, given)
