"""32 clients for 60 seconds on loopback, mixing good and bad requests.

    python benchmarks/load.py MODEL IMAGES

Exits with an error on any 5xx but 503, or any answer that differs from the same request sent alone.
"""

import base64
import json
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from common import Client, serving

from extractor.photos.finding import find_photos
from hallucinator import Model

CLIENTS, SECONDS = 32, 60


def requests(model: Model, images: Path) -> list[tuple[str, str, bytes]]:
    files = [(images / path).read_bytes() for path in find_photos(images)[::7][:12]]
    photos, vectors = [base64.b64encode(file).decode() for file in files], model.embed(files).tolist()
    by_vector = [{"label": str(n), "features": vectors[n : n + 2]} for n in range(0, 10, 2)]
    by_photo = [{"label": str(n), "images": [photos[n]]} for n in range(3)]
    bodies = [("PUT", "/classifiers/c", {"classes": by_vector})]
    for seed in range(3):
        bodies += [
            ("POST", "/classify", {"classes": by_vector, "queries": {"features": vectors}, "seed": seed}),
            ("POST", "/classify", {"classes": by_photo, "queries": {"images": [photos[9 + seed]]}}),
            ("POST", "/classify", {"classes": by_vector, "include_base": True, "queries": {"features": vectors[seed]}}),
            ("POST", "/classify", {"classifier": "c", "queries": {"images": [photos[seed]]}}),
            ("POST", "/augment", {"classes": by_vector, "seed": seed}),
        ]
    bad = [
        {"features": [1, 2]},
        {"features": [float("nan")] * model.width},
        {"images": [photos[0][:400]]},
        {"images": ["?"]},
    ]
    bodies += [("POST", "/classify", {"classifier": "c", "queries": queries}) for queries in bad]
    bodies.append(("POST", "/classify", {"classifier": "absent", "queries": {"features": vectors[0]}}))
    return [
        *((method, path, json.dumps(body).encode()) for method, path, body in bodies),
        ("POST", "/classify", files[0]),
    ]


def main(model: Path, images: Path) -> None:
    mix = requests(Model.load(model), images)
    with serving(model) as server:
        probe = Client(server.port)
        alone, end = [probe.send(*request) for request in mix], time.monotonic() + SECONDS

        def hammer(seed: int) -> Counter[str]:
            client, choose, seen = Client(server.port), random.Random(seed), Counter[str]()
            while time.monotonic() < end:
                reply = client.send(*mix[number := choose.randrange(len(mix))])
                seen[str(reply[0]) if reply == alone[number] or reply[0] == 503 else "different"] += 1
            return seen

        with ThreadPoolExecutor(CLIENTS) as pool:
            tallies, latencies, memory = pool.map(hammer, range(CLIENTS)), [], []
            while time.monotonic() < end:
                started = time.perf_counter()
                probe.ok("GET", "/healthz")
                latencies.append(1000 * (time.perf_counter() - started))
                memory.append(psutil.Process(server.pid).memory_info().rss / 2**20)
                time.sleep(0.05)
            total = sum(tallies, Counter[str]())
    print("Replies:", dict(sorted(total.items())))
    print("/healthz in ms, median and 99th percentile:", np.percentile(latencies, [50, 99]).round(1))
    print("Memory in MB, by sixth of the run:", [round(part.mean()) for part in np.array_split(np.array(memory), 6)])
    sys.exit(any(key == "different" or (key.startswith("5") and key != "503") for key in total))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
