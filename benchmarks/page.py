"""The page with a large heap, in Chromium: how long a correction takes to show, and how long the page ever freezes.

    python benchmarks/page.py EXAMPLES HEAP... [--photos 2000]

EXAMPLES is a folder of class folders. The heap is the first photos under the other folders.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from common import HALLUCINATE, running
from playwright.sync_api import Page, expect, sync_playwright

from hallucinator.labelling.heap import photos_in

WATCH = """window.freezes = [];
new PerformanceObserver((list) => freezes.push(...list.getEntries().map((task) => task.duration)))
    .observe({ type: "longtask" });"""
SETTLED = "!document.querySelector('progress') && document.querySelector('[role=tabpanel][aria-busy=false] *')"


def measure(page: Page, name: str, act: Callable[[int], object], times: int = 1) -> None:
    """From the action until every answer on the page is up to date."""
    taken = []
    page.evaluate("freezes.length = 0")
    for number in range(times):
        started = time.perf_counter()
        act(number)
        page.evaluate(f"async () => {{ while (!({SETTLED})) await new Promise((go) => setTimeout(go, 10)); }}")
        taken.append(time.perf_counter() - started)
    freeze = page.evaluate("Math.max(0, ...freezes)")
    print(f"| {name} | {statistics.median(taken):.2f} s | {max(taken):.2f} s | {freeze:.0f} ms |", flush=True)


def main(examples: Path, heap: list[Path]) -> None:
    expect.set_options(timeout=600_000)
    with (
        tempfile.TemporaryDirectory() as store,
        running([HALLUCINATE, "serve", "--port", 0, "--store", store]) as server,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.add_init_script(WATCH)
        page.goto(f"http://127.0.0.1:{server.port}")
        page.get_by_label("Add class folders").set_input_files(examples)
        expect(page.get_by_role("progressbar")).to_have_count(0)
        chooser, tiles = page.get_by_label("Add photos to sort"), page.locator(".panel .tile")

        def correct(number: int) -> None:
            tiles.nth(number).evaluate("tile => tile.click()")
            page.keyboard.press(str(1 + number % 3))

        print("| Action | Median | Slowest | Longest freeze |\n| --- | ---: | ---: | ---: |")
        measure(page, f"Add {len(heap):,} photos", lambda _: chooser.set_input_files(heap))
        measure(page, "Correct an answer", correct, 10)
        measure(page, "Order by doubt", lambda _: page.get_by_text("By doubt").click())
        measure(page, "Open Label next", lambda _: page.get_by_role("tab", name="Label next").click())
        measure(page, "Label one, and pick anew", lambda number: page.keyboard.press(str(1 + number % 3)), 10)
        measure(page, "Score", lambda _: page.get_by_role("tab", name="Score").click())
        measure(page, "Reload", lambda _: page.reload())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("examples", type=Path)
    parser.add_argument("heap", type=Path, nargs="+")
    parser.add_argument("--photos", type=int, default=2000)
    arguments = parser.parse_args()
    main(arguments.examples, photos_in(arguments.heap)[: arguments.photos])
