"""Checking what was timed: results from among the timed calls, and calls on new values before and after."""

from dataclasses import replace

from mlbench.checking import closeness, later, lossy, weakness
from mlbench.checking.judge import peer_groups
from mlbench.checking.results import Results
from mlbench.checking.verdict import Verdict
from mlbench.core.plan import Comparison
from mlbench.engine import checks, draws
from mlbench.engine.draws import AFTER, BEFORE, NUDGED, Draws
from mlbench.engine.run import Run, live
from mlbench.engine.stalls import untimed_seconds
from mlbench.kinds.registry import kind_of
from mlbench.kinds.shared import resetting
from mlbench.worker import Failure, Mismatch
from mlbench.worker.messages import STATED, Deviation, load_arrays
from mlbench.worker.process.session import Session

# The time for reading timed calls' results, as a share of the timing: for mlbench's own programs, and users'.
LOOKING, LOOKING_AT_USERS = 0.01, 0.25
# After each process's timing, the user's code is checked on so many calls in a row, or for so long.
REPEATS, REPEAT_SECONDS = 512, 0.1
# After the first process, that is at most this share of `measure.seconds`.
REPEAT_SHARE = 0.1
# Results that have changed in this many calls, all in one way, are not random.
LASTING = 16
# A reset that takes this many times as long as the call may be doing its work.
LONG_RESET = 10


class Rechecks:
    def __init__(self, comparison: Comparison, runs: list[Run], drawn: Draws) -> None:
        self.comparison, self.runs, self.drawn = comparison, runs, drawn
        # Each new draw costs an evaluation of the reference, and mlbench's own programs need only one.
        self._names = (BEFORE, AFTER) if any(run.runs_users_code for run in runs) else (AFTER,)
        self._results: dict[Run, dict[str, Results]] = {run: {} for run in runs}
        self._deviations: dict[Run, dict[str, Deviation]] = {}

    def before_timing(self, run: Run) -> None:
        if not _is_watched(run):
            return
        inspection = run.first.inspection
        share = LOOKING_AT_USERS if run.runs_users_code else LOOKING
        if inspection.resets and not _follows_buffers(run):
            share = 0.0
        run.turn(Session.watch, inspection.evidence, inspection.resets, share)
        if run.verdict is None and BEFORE in self._names:
            self._evaluate(run, BEFORE)

    def after_timing(self, run: Run) -> None:
        if not _is_watched(run):
            return
        first, others = run.verdict is None, {}
        if first:
            self._evaluate(run, AFTER)
        # No timed call of a training step can be checked, since each starts from other weights.
        calls = int(first and run.first.inspection.resets)
        if run.runs_users_code:
            calls = REPEATS
            if after := self._results[run].get(AFTER):
                others = {AFTER: (draws.paths(self.drawn.new(run, AFTER)), after.inspection.evidence)}
        later_seconds = min(REPEAT_SECONDS, REPEAT_SHARE * self.comparison.measure.seconds)
        seconds = REPEAT_SECONDS if first else later_seconds
        self._deviations[run] = run.turn(Session.repeat, others, calls, seconds)
        if first and run.runs_users_code:
            run.turn(Session.require_recomputed)
            self._evaluate_nudged(run)

    def judge(self, first: bool) -> None:
        """After a process of each contender, once the first results have their verdicts."""
        for run in live(self.runs):
            with run.attempt():
                self._hold_to_first(run, STATED)
                if first and run.runs_users_code and run.verdict and run.verdict.against in ("peers", "none"):
                    self._require_stateless(run)
                if first:
                    self._require_stateless(run, NUDGED)
        for name in self._names if first else ():
            self._judge_new(name)
        for run in live(self.runs):
            with run.attempt():
                self._hold_to_first(run, AFTER)
                if first:
                    self._note_weak(run)
                    _note_long_reset(run)
        self._deviations.clear()

    def _evaluate(self, run: Run, name: str) -> None:
        inputs = self.drawn.nudged(run) if name == NUDGED else self.drawn.new(run, name)
        if inputs and (files := run.turn(Session.evaluate, draws.paths(inputs), run.runs_users_code)):
            self._results[run][name] = checks.results(run, files, draws.workspace_on(run, inputs))

    def _evaluate_nudged(self, run: Run) -> None:
        """Given values may be the only valid ones, so code that refuses others is not at fault."""
        try:
            self._evaluate(run, NUDGED)
        except Failure:
            if run.worker is None or run.worker.ended:
                raise

    def _hold_to_first(self, run: Run, name: str) -> None:
        """Every call on the same values must give the same results."""
        deviation = self._deviations.get(run, {}).get(name)
        if deviation is None or run.verdict is None:
            return
        own = {STATED: checks.results(run), **self._results[run]}
        found = load_arrays(deviation.results)
        if not (problem := later.difference(found, own[name])):
            return
        if name == STATED and _follows_buffers(run) and not self._has_steady_rival(run):
            run.notes["varies"] = (
                "the model updates its buffers, so each call gives other results and only the first "
                "one is checked. To check every call, give it a `reset` that restores them"
            )
            return
        if name != STATED and not run.first.inspection.varies and not later.difference(found, own[STATED]):
            problem = "one of them returned the result of an earlier call that had other inputs"
        elif run.verdict.against == "none" and not (
            _has_reset(run) or closeness.unchecked(found, "").problem
        ):
            lasting = deviation.alike and deviation.count >= max(LASTING, deviation.checked - 1)
            if run.first.inspection.varies or not lasting:
                run.notes["varies"] = (
                    "its results differ from call to call, and there is no reference to say which are "
                    "right. That is expected if it draws random numbers"
                )
                return
        elif run.verdict.against != "peers" and not run.first.inspection.resets:
            # Rounding may be amplified, or the results random. The reference allows for both.
            again = checks.results(run, deviation.results, own[name].workspace)
            verdict = checks.judge(self.runs, self.comparison.standard).by_reference(again, [own[name]])
            if verdict and verdict.against != "none" and not later.is_wrong(verdict):
                return
        raise Mismatch(
            f"it is right at first, but not on every call: {deviation.count} of {deviation.checked} later "
            f"calls on the same inputs gave other results; {problem}{_advice(run)}"
        )

    def _has_steady_rival(self, run: Run) -> bool:
        """Whether a variant that claims to compute the same gives one result on every call."""
        runs = {checks.results(each): each for each in live(self.runs)}
        groups = ([runs[each] for each in group] for group in peer_groups(runs))
        return any(
            peer.case.settings.variant != run.case.settings.variant and not peer.first.inspection.resets
            for peer in next(group for group in groups if run in group)
        )

    def _require_stateless(self, run: Run, name: str = AFTER) -> None:
        """A process that has seen no other values must give the same. This needs no reference or peer."""
        used = self._results[run].get(name)
        if not used or "varies" in run.notes or (run.first.inspection.varies and _is_random(run)):
            return
        assert run.job is not None
        job = replace(run.job, arrays=used.workspace.paths)
        fresh = Run(run.case, run.pool, run.seconds_left, workspace=used.workspace, job=job)
        try:
            fresh.begin()()
        finally:
            fresh.close()
        if name == NUDGED and closeness.first_non_finite(checks.results(fresh).evidence):
            return
        if problem := later.difference(used.evidence, checks.results(fresh)):
            raise Mismatch(
                self._remembers(run, used)
                or (
                    "it keeps state between calls: a fresh process gives other results for the same "
                    f"inputs; {problem}{_advice(run)}"
                )
            )

    def _remembers(self, run: Run, new: Results) -> str | None:
        if later.difference(new.evidence, checks.results(run)):
            return None
        return (
            "it remembers its result: when the values in its inputs changed, it returned the same result. "
            "Compute the result in every call, before the call returns"
        )

    def _judge_new(self, name: str) -> None:
        given = {run: self._results[run][name] for run in live(self.runs) if name in self._results[run]}
        judge = checks.judge(self.runs, self.comparison.standard)
        verdicts: dict[Results, Verdict] = {}
        try:
            # Constant weights get no new values, so those contenders are judged apart.
            for weights in dict.fromkeys(run.case.settings.weights for run in given):
                alike = [each for run, each in given.items() if run.case.settings.weights == weights]
                verdicts |= judge.of_all(alike, stated=False).verdicts
        except Failure:
            # The reference refuses these values, as one that needs a positive definite matrix may.
            return
        for run, results in given.items():
            verdict = verdicts[results]
            is_constant = run.verdict and lossy.is_constant(
                checks.results(run), results, [run.verdict, verdict]
            )
            if not (is_constant or later.is_wrong(verdict)):
                continue
            with run.attempt():
                if remembers := self._remembers(run, results):
                    raise Mismatch(remembers)
                if run.runs_users_code and run.verdict and run.verdict.against in ("reference", "source"):
                    self._require_stateless(run)
                problem = f"on new random inputs, tried {name} the timing: {verdict.problem}"
                if not later.is_isolated(verdict, results.evidence):
                    raise Mismatch(f"it is right on the benchmark's inputs, but not {problem}")
                checks.mark_fragile(run, problem, self.comparison)

    def _note_weak(self, run: Run) -> None:
        if run.verdict is None or run.verdict.against not in ("reference", "source", "peers"):
            return
        new = [results for name, results in self._results[run].items() if name != NUDGED]
        if note := weakness.note(checks.results(run), new):
            run.notes["weak"] = note


def _note_long_reset(run: Run) -> None:
    """Only new values in its inputs can show that the call does the work, and not the reset."""
    if _has_reset(run) and not run.case.definition.inputs:
        factor = untimed_seconds(run.slices[-1]) / run.call_seconds
        if factor > LONG_RESET:
            run.notes["reset"] = (
                f"its `reset`, which is not timed, takes {factor:.0f} times as long as the call. Make sure "
                "that the reset does none of the work: mlbench cannot check that for code without `inputs`"
            )


def _has_reset(run: Run) -> bool:
    return bool(resetting.written_for(run.case.definition, run.case.settings.backend))


def _advice(run: Run) -> str:
    if _has_reset(run):
        return ". Its `reset` must put back all that a call changes, and seed any random numbers"
    takes_one = resetting.KEY in kind_of(run.case.definition).options
    return ". If it is meant to keep state, give it a `reset`" if takes_one else ""


def _is_random(run: Run) -> bool:
    return not _has_reset(run) and run.verdict is not None and run.verdict.against in ("statistics", "none")


def _follows_buffers(run: Run) -> bool:
    """Whether its calls repeat only from restored buffers, as those of a streaming model do."""
    inspection = run.first.inspection
    return inspection.resets and not inspection.varies and run.case.settings.mode != "train"


def _is_watched(run: Run) -> bool:
    """Unchecked code may draw its weights anew in each process, so it is held to itself in the first only."""
    return run.first.inspection.rechecked and (run.verdict is None or run.verdict.against != "none")
