"""mlbench's own workers, driven one turn at a time so that something else can take turns with them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from mlbench.config.sweep import plan
from mlbench.core.plan import Comparison
from mlbench.engine.engine import Engine
from mlbench.engine.run import Run
from mlbench.engine.workers.pool import Pool


@contextlib.contextmanager
def staged(*overrides: str) -> Iterator[Iterator[tuple[Comparison, Run]]]:
    def each(engine: Engine) -> Iterator[tuple[Comparison, Run]]:
        for comparison in plan(overrides).plan.comparisons:
            with engine.staged(*engine.fetched(comparison)) as runs:
                for run in runs:
                    if run.failure:
                        raise run.failure
                    yield comparison, run

    with Pool(Path.cwd()) as pool:
        yield each(Engine(pool))


@contextlib.contextmanager
def prepared(run: Run) -> Iterator[None]:
    """A fresh process of the case, suspended after its first call."""
    try:
        run.begin()()
        yield
        if run.failure:
            raise run.failure
    finally:
        run.close()
