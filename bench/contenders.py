"""mlbench's own workers, driven one turn at a time so that something else can take turns with them."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mlbench.cases import Comparison
from mlbench.planning.sweep import plan
from mlbench.running.comparison.contender import Contender
from mlbench.running.comparison.staging import Stage
from mlbench.running.workers.pool import Pool


@contextlib.contextmanager
def staged(*overrides: str) -> Iterator[Iterator[tuple[Comparison, Contender]]]:
    def each(pool: Pool) -> Iterator[tuple[Comparison, Contender]]:
        for comparison in plan(overrides).plan.comparisons:
            stage = Stage(pool, Path(tempfile.mkdtemp(dir=pool.scratch)), Path, comparison.timeout)
            for case in comparison.cases:
                yield comparison, Contender(case, stage.log(case), comparison.timeout, stage.add(case))

    with Pool(Path.cwd()) as pool:
        yield each(pool)


@contextlib.contextmanager
def prepared(contender: Contender) -> Iterator[None]:
    """A fresh process of the contender, suspended after its first call."""
    try:
        contender.begin()
        contender.await_prepared()
        yield
        if contender.failure:
            raise contender.failure
    finally:
        contender.close()
