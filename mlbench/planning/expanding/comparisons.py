"""Gathering one experiment's cases into comparisons, each with its baseline."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mlbench import backends, kinds
from mlbench.cases import Case, Comparison
from mlbench.planning.expanding.contenders import Contender, Interpreter
from mlbench.planning.expanding.options import Options
from mlbench.planning.expanding.workloads import Resolved, Workload, digest
from mlbench.planning.language import settings
from mlbench.worker import Settings


class Candidate:
    """A contender on a workload. It becomes a case unless something leaves it out."""

    def __init__(self, workload: Workload, resolved: Resolved, contender: Contender) -> None:
        self.resolved = resolved
        self.rank = contender.rank
        self.interpreter = contender.interpreter
        self.applied = contender.applied(resolved.variant.name, resolved.uses)
        self.settings = Settings(**self.applied.fields, **workload.values)
        self.id = digest([workload.id, self.applied.identity])

    def can_run(self) -> bool:
        return self._accepts(self.settings)

    def could_run(self) -> bool:
        """Whether its backend would run the benchmark with plainer settings, in any dtype."""
        backend = backends.backend(self.settings.backend)
        plain: dict[str, Any] = {
            "compile": backend.compile[0],
            "device": backend.devices[0],
            "batch_size": self.settings.batch_size,
        }
        trials: list[dict[str, Any]] = [{**plain, "dtype": dtype} for dtype in settings.choices("dtype")]
        return any(self._accepts(Settings(backend.name, **trial)) for trial in trials)

    def _accepts(self, asked: Settings) -> bool:
        backend = backends.backend(asked.backend)
        definition = self.resolved.definition
        with self.resolved.variant.blamed():
            refusal = backend.refusal(asked)
            return not (refusal or kinds.kind(definition.kind).refusal(definition, asked, backend))

    def case(self, varying: list[str]) -> Case:
        return Case(
            id=self.id,
            definition=self.resolved.definition,
            settings=self.settings,
            contender={key: self.applied.values[key] for key in varying},
            interpreter=self.interpreter.path if self.interpreter else None,
        )


@dataclass
class Draft:
    """A comparison that later points of the matrix may add to."""

    benchmark: str
    workload: Workload
    axes: dict[str, Any]
    # The choices of config groups that all its cases have in common.
    choices: dict[str, Any]
    options: Options
    candidates: dict[str, Candidate] = field(default_factory=dict)
    baseline: str | None = None

    def offer(self, candidate: Candidate, excluded: bool) -> None:
        """An excluded contender may still be the baseline: ratios to another would pass for ratios to it."""
        if self.baseline is None and self.options.baseline.picks(candidate.applied):
            self.baseline = candidate.id
        if not excluded:
            self.candidates.setdefault(candidate.id, candidate)

    def comparison(self, experiment: str, varying: list[str]) -> Comparison:
        ordered = sorted(self.candidates.values(), key=lambda each: (each.id != self.baseline, each.rank))
        return Comparison(
            workload=self.workload.id,
            experiment=experiment,
            benchmark=self.benchmark,
            axes=self.choices | self.axes,
            cases=tuple(candidate.case(varying) for candidate in ordered),
            baseline=self.baseline if self.baseline in self.candidates else None,
            measure=self.options.measure,
            steps=self.options.steps,
            timeout=self.options.timeout,
            profile=self.options.profile,
            standard=standard.definition if (standard := self.workload.standard) else None,
        )


@dataclass
class Gathering:
    """What all the compositions of one experiment come to."""

    name: str
    drafts: dict[str, Draft] = field(default_factory=dict)
    interpreters: dict[str, Interpreter] = field(default_factory=dict)
    # The ids of the workloads that are over `max_flops`.
    left_out: set[str] = field(default_factory=set)

    def comparisons(self) -> Iterator[Comparison]:
        varying = self._varying()
        for draft in self.drafts.values():
            if draft.candidates:
                yield draft.comparison(self.name, varying)

    def _varying(self) -> list[str]:
        """`backend`, and the settings that differ both as asked for and as they will run."""
        asked, final = defaultdict(set), defaultdict(set)
        for applied in {each.applied for draft in self.drafts.values() for each in draft.candidates.values()}:
            for key, value in applied.values.items():
                final[key].add(value)
                asked[key].add(applied.asked[key])
        return [
            key for key in settings.CONTENDER if key == "backend" or min(len(asked[key]), len(final[key])) > 1
        ]
