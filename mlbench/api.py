"""The functions that `import mlbench` offers."""

from collections.abc import Sequence

from mlbench.config.sweep import plan
from mlbench.errors import ConfigError
from mlbench.results.archive import Archive, load
from mlbench.sweeps.execution import Watcher, begin
from mlbench.sweeps.launching import dispatch


def run(overrides: Sequence[str]) -> Archive:
    """Run a sweep as the command line would, printing nothing, and return its archive."""
    if isinstance(overrides, str):
        raise ConfigError(f"the overrides must be a list of words, as in {overrides.split()}")
    sweep = plan([override for override in overrides if override not in ("-m", "--multirun")])
    assignment = begin(sweep, ["mlbench", *overrides])
    dispatch(assignment, sweep.launcher, Watcher())
    return load(assignment.archive)
