"""`mlbench OVERRIDES...`: run a sweep."""

from pathlib import Path

from mlbench.cli.terminal import console
from mlbench.planning.sweep import plan


def main(overrides: list[str], config_dirs: list[Path]) -> int:
    sweep = plan(overrides, config_dirs)
    # Imported once the plan is known to be good, so that a mistake is answered sooner.
    from mlbench.cli.progress import run_and_show
    from mlbench.running.sweep import begin

    if sweep.left_out:
        console(stderr=True).print(f"max_flops leaves out {sweep.left_out} workloads.")
    command = ["mlbench", *(f"--config-dir={folder}" for folder in config_dirs), *overrides]
    return run_and_show(begin(sweep, command), sweep.launcher)
