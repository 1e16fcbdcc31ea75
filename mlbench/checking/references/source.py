"""The source model, run eagerly in full precision, as the source of truth for all that is made from it."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mlbench.checking import closeness, quality, randomness, tolerances
from mlbench.checking.truth import Outputs, Peers
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.core.plan import Budget
from mlbench.core.workspace import Workspace
from mlbench.worker import HALVES, Failure
from mlbench.worker.building import Evaluated
from mlbench.worker.messages import PeerGroup, load_arrays

RANDOM = "not checked: the source model's outputs are random, so there is nothing fixed to compare with"
# A contender may be this many times as far from the source as rounding alone moves the source itself.
PER_ROUNDING = 4
# A model that is more sensitive than this gets no allowance, since real faults would pass as well.
MOST = {"float32": 1e-2, "float16": 0.5, "bfloat16": 0.5}


@dataclass(frozen=True)
class Source:
    # Runs the model on a workspace's inputs: in a dtype, or with None in full precision. Raises Failure.
    evaluate: Callable[[Workspace, str | None], Evaluated]
    # For a contender that may be another model: what it is held against unless it agrees.
    otherwise: Peers | None = None
    # Exact contenders get the figures of quality too.
    always_gives_quality: bool = False

    def exact(self, workspace: Workspace) -> Evaluated:
        try:
            return self.evaluate(workspace, None)
        except Failure as failure:
            raise type(failure)(f"the source model failed: {failure}") from failure

    def outputs(self, workspace: Workspace) -> Outputs | None:
        source = self.exact(workspace)
        return None if is_random(source) else Outputs(load_arrays(source.files))

    def covers(self, workspace: Workspace, claim: PeerGroup) -> bool:
        """Whether another variant, which ran on these inputs, must compute what this model does."""
        try:
            return self.exact(workspace).peers.must_agree(claim)
        except Failure:
            return False

    def oracle(self, workspace: Workspace, tolerance: float | None) -> Oracle | Peers:
        source, precision = self.exact(workspace), tolerances.precision(workspace.settings)
        if is_random(source):
            return Peers(RANDOM)
        expected = load_arrays(source.files)

        @functools.cache
        def rounding() -> float:
            """How far the source moves between the contender's precision and a finer one. 0 is unknown."""
            try:
                twin = self.evaluate(workspace, precision if precision in HALVES else "float64")
            except Failure:
                return 0.0
            return (
                closeness.between_peers(load_arrays(twin.files), expected, [precision], math.inf).error or 0.0
            )

        def judge(found: Evidence) -> Verdict:
            verdict = closeness.between_peers(found, expected, [precision], tolerance)
            if verdict.problem and verdict.tolerance and tolerance is None and precision in MOST:
                fitted = float(f"{PER_ROUNDING * rounding():.2g}")
                if tolerances.VALUES[precision] < fitted <= MOST[precision]:
                    verdict = closeness.between_peers(found, expected, [precision], fitted)
                elif precision in HALVES and not 0 < fitted <= MOST[precision]:
                    # Nothing says how far single values may be off, so it counts as lossy.
                    return replace(quality.judge(found, expected, source.names, Budget()), against="source")
            if verdict.against == "none":
                return verdict
            problem = verdict.problem and named(verdict.problem, source.names)
            verdict = replace(verdict, against="source", problem=problem)
            if precision in HALVES:
                return quality.beside(verdict, found, expected, source.names)
            if self.always_gives_quality:
                return replace(
                    verdict, quality=quality.beside(verdict, found, expected, source.names).quality
                )
            return verdict

        return judge


def is_random(source: Evaluated) -> bool:
    return source.peers.key is None or randomness.is_random(source.files)


def named(problem: str, names: Sequence[str]) -> str:
    """With "output 0" as the model calls it."""
    known = {f"output {index}": f"the output {name}" for index, name in enumerate(names) if name}
    problem = problem.replace("its peer", "the source model")
    return re.sub(r"\boutput \d+", lambda found: known.get(found[0], found[0]), problem)
