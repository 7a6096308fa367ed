"""The size and speed of the HTML report of 10,000 items, in Chromium. Run with: python -m benchmarks.page

Times are CPU seconds: Python's for writing the page, and those of the page's main thread in the browser.
"""

import random
import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import jevoss
from tests.support.models import chance, item_number, wire

ITEMS = 10_000
LABELS = [f"intent_number_{n}" for n in range(77)]
QUESTION = {"type": "choice", "instructions": "What does the customer want?", "criteria": dict.fromkeys(LABELS)}
_WORDS = [f"word{n}" for n in range(3000)]


def items():
    rng = random.Random(0)
    return [
        {
            "id": f"case-{n}",
            "state": f"#{n}# {' '.join(rng.choices(_WORDS, k=25))}",
            "questions": {"intent": QUESTION},
            "targets": {"intent": {"label": LABELS[n % 77]}},
        }
        for n in range(ITEMS)
    ]


async def model(request):
    number = item_number(request)
    luck = chance(request["state"])
    label = LABELS[(number + (luck < 0.2) * (1 + number % 3)) % 77]
    return {"answers": {"intent": wire(request["questions"]["intent"], label, round(0.5 + luck / 2, 4))}}


def measure(browser, report, path):
    began = time.process_time()
    report.save(path)
    print(f"  written in {time.process_time() - began:.2f} s, {path.stat().st_size / 1e6:.1f} MB")
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy():
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        return next(
            m["value"] for m in session.send("Performance.getMetrics")["metrics"] if m["name"] == "TaskDuration"
        )

    steps = {
        "load": lambda: page.goto(path.as_uri()),
        "filter": lambda: page.locator("[name=result]").select_option(label="Right"),
        "first search": lambda: page.locator("[name=search]").fill("word12"),
        "next search": lambda: page.locator("[name=search]").fill("word123"),
    }
    before = 0
    for name, step in steps.items():
        step()
        after = busy()
        print(f"  {name}: {after - before:.2f} s ({page.locator('#answers output').inner_text()})")
        before = busy()
    page.close()


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        for command, options in ((jevoss.evaluate, {}), (jevoss.probe, {"probes": "injection"})):
            report = command(items(), model, limit=ITEMS, run=Path(folder, command.__name__), **options)
            print(f"{command.__name__}, {ITEMS:,} items, {len(LABELS)} classes")
            measure(browser, report, Path(folder, "report.html"))


if __name__ == "__main__":
    main()
