"""Trying contenders on harder inputs, after their first timing."""

import contextlib
import functools
import time

from mlbench.checking import harder, lossy, tolerances
from mlbench.checking.judge import output_tolerance, peer_groups, voter
from mlbench.checking.references.source import Source
from mlbench.checking.truth import Exact, Outputs
from mlbench.core.plan import Comparison
from mlbench.engine import checks, draws
from mlbench.engine.draws import Draws
from mlbench.engine.run import Run, live
from mlbench.engine.stalls import untimed_seconds
from mlbench.kinds.registry import kind_of
from mlbench.worker import Failure
from mlbench.worker.messages import load_arrays
from mlbench.worker.process.session import Session

# Unless check=strict: inputs of more bytes are not tried, nor further draws once judging has taken this long.
MOST_BYTES, MOST_SECONDS = 1 << 27, 10.0
# A call on harder inputs may take this many times as long as a timed one, and so many seconds more.
PATIENCE, PATIENCE_SECONDS = 100, 20.0
# A looser tolerance says that it computes in fewer digits, which an offset would use up.
LOOSEST_FOR_OFFSET = 1e-3


class Fragility:
    def __init__(self, comparison: Comparison, runs: list[Run], drawn: Draws) -> None:
        self.comparison, self.runs, self.drawn = comparison, runs, drawn
        # By the draw's name, and whether it was disturbed.
        self._found: dict[tuple[Run, str, bool], dict[str, str] | Failure] = {}
        self._judge = checks.judge(runs, comparison.standard)
        self._wanted = any(
            kind_of(run.case.definition).tries_harder_inputs(run.case.definition, run.case.settings)
            for run in live(runs)
        )

    def try_on(self, run: Run) -> None:
        """Call it last. Whatever these inputs do to the worker, the case keeps its time."""
        if not (self._wanted and run.first.inspection.rechecked) or run.case.settings.mode == "train":
            return
        if lossy.is_lossy(checks.results(run)):
            # Values beyond those that it was calibrated on are clipped by design.
            return
        assert run.workspace is not None and run.worker is not None
        size = sum(array.bytes_on_device for array in run.workspace.arrays.values())
        if size > MOST_BYTES and self.comparison.check != "strict":
            return
        call = run.call_seconds + (untimed_seconds(run.slices[-1]) if run.slices else 0.0)
        left, run.worker.seconds_left = run.worker.seconds_left, PATIENCE_SECONDS + PATIENCE * call
        for draw in harder.DRAWS:
            for disturbed in (False,) if self._reference(run) else (False, True):
                if (inputs := self.drawn.harder(run, draw, disturbed)) and not run.worker.ended:
                    try:
                        found = run.turn(Session.evaluate, draws.paths(inputs), False)
                    except Failure as failure:
                        self._found[run, draw.name, disturbed] = failure
                    else:
                        if found:
                            self._found[run, draw.name, disturbed] = found
        run.worker.seconds_left = left

    def judge(self) -> None:
        start = time.monotonic()
        for draw in harder.DRAWS:
            tried = [run for run in live(self.runs) if self._counts(run, draw)]
            if time.monotonic() - start > MOST_SECONDS and self.comparison.check != "strict":
                for run in tried:
                    run.notes["untried"] = (
                        "to save time, it was not checked on every kind of extreme input, such as very "
                        "large values. check=strict tries them all"
                    )
                return
            known: dict[object, Outputs | None] = {}
            problems = self._by_peers([run for run in tried if not self._reference(run)], draw)
            for run in tried:
                with run.attempt():
                    problem = (
                        self._by_reference(run, draw, known) if self._reference(run) else problems.get(run)
                    )
                    if problem:
                        on = draw.describe(self.drawn.precision(run))
                        checks.mark_fragile(run, f"on {on}: {problem}", self.comparison)

    def _counts(self, run: Run, draw: harder.Draw) -> bool:
        if (run, draw.name, False) not in self._found or "fragile" in run.notes or run.verdict is None:
            return False
        # In `grad` the verdict's tolerance may be that of a gradient.
        loosest = run.verdict.tolerance if run.case.settings.mode != "grad" else _tolerance(run)
        return run.verdict.against != "statistics" and not (
            draw.shifts and (loosest or 0) > LOOSEST_FOR_OFFSET
        )

    def _reference(self, run: Run) -> Exact | None:
        return self._judge.exact(checks.results(run))

    def _by_reference(self, run: Run, draw: harder.Draw, known: dict[object, Outputs | None]) -> str | None:
        def outputs(disturbed: bool) -> Outputs | None:
            inputs, reference = self.drawn.harder(run, draw, disturbed), self._reference(run)
            # Each variant may have a source model of its own.
            key = (*inputs.values(), run.case.settings.dtype, isinstance(reference, Source) and run)
            if key not in known and reference:
                known[key] = None
                # A reference that refuses the inputs rules them out.
                with contextlib.suppress(Failure):
                    known[key] = reference.outputs(draws.workspace_on(run, inputs))
            return known[key]

        found, right = self._found[run, draw.name, False], outputs(False)
        if right is None:
            return None
        if isinstance(found, Failure):
            return str(found)
        moved = functools.partial(outputs, True)
        own, reference = checks.results(run, found), self._reference(run)
        names = reference.exact(own.workspace).names if isinstance(reference, Source) else ()
        return harder.against_reference(own.ordered(names), right, moved, harder.allowed(_tolerance(run)))

    def _by_peers(self, runs: list[Run], draw: harder.Draw) -> dict[Run, str | None]:
        """Code that refuses the inputs rules them out, since nothing says that they are valid."""
        problems: dict[Run, str | None] = {}
        files = {
            run: (found, moved)
            for run in runs
            if isinstance(found := self._found[run, draw.name, False], dict)
            and isinstance(moved := self._found.get((run, draw.name, True)), dict)
        }
        # Each precision has inputs of its own.
        for precision in {self.drawn.precision(run) for run in files}:
            own = {checks.results(run): run for run in files if self.drawn.precision(run) == precision}
            for group in peer_groups(own):
                members = [own[each] for each in group]
                sides = [(voter(r.case), load_arrays(files[r][0]), load_arrays(files[r][1])) for r in members]
                allowed = [harder.allowed(_tolerance(run)) for run in members]
                problems.update(zip(members, harder.among_peers(sides, allowed), strict=True))
        return problems


def _tolerance(run: Run) -> float:
    return max(output_tolerance(run.case), tolerances.VALUES[Draws.precision(run)])
