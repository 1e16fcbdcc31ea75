"""Headless Chromium, for the tests and for the README's picture of a report.

python -m tests.reporting.browser ARCHIVE docs/report.png
"""

import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from mlbench.reporting import page
from mlbench.results.archive import load

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def executable():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable(), args=QUIET)
        yield browser
        browser.close()


def picture(archive, target):
    """The top of the report, down to the end of its chart of ratios."""
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        report = Path(folder, "report.html")
        report.write_text(page.render(load(archive)), encoding="utf-8")
        tab = browser.new_page(viewport={"width": 1240, "height": 800})
        tab.goto(report.as_uri())
        tab.wait_for_selector("#ratios .point")
        box = tab.locator("#ratios").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1240, "height": box["y"] + box["height"] + 14}
        tab.screenshot(path=target, full_page=True, clip=clip)


if __name__ == "__main__":
    picture(*sys.argv[1:])
