"""`python -m bench [PART...]` prints a Markdown table. Run nothing else meanwhile."""

import argparse
import contextlib
import importlib
import os
import tempfile

from mlbench.engine.host.environment import describe
from mlbench.engine.workers.variables import NO_TELEMETRY

PARTS = (
    *("repeats", "ratios", "alarms", "native", "hub", "llm", "switching", "latency", "overhead", "scale"),
    "bisection",
    "prompt",
    "tuning",
)
# It needs a GPU, with CUDA builds of torch and JAX.
ON_REQUEST = ("cuda",)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench")
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"any of {', '.join(PARTS)} (the default is these), {', '.join(ON_REQUEST)}",
    )
    modules = [importlib.import_module(f"bench.{part}") for part in parser.parse_args().parts or PARTS]
    # For the peers and the release, which are no workers of this checkout.
    os.environ |= NO_TELEMETRY
    here = describe([], {})
    print(f"{here['cpu']['model']}, {here['cpu']['usable']} CPUs, Python {here['python']}\n")
    print("| what | mlbench | peer | target | holds |\n|---|---|---|---|---|")
    for module in modules:
        with tempfile.TemporaryDirectory(prefix="bench-") as folder, contextlib.chdir(folder):
            for row in module.rows():
                verdict = "yes" if row.holds else "**no**"
                print(f"| {row.what} | {row.ours} | {row.peer} | {row.target} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
