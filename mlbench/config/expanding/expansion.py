"""Expanding one composition of an experiment: benchmarks x points of the matrix x contenders."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from mlbench.config.composition import Configs
from mlbench.config.expanding import benchmarks, options, rules
from mlbench.config.expanding.benchmarks import Benchmark
from mlbench.config.expanding.contenders import Contenders
from mlbench.config.expanding.drafts import Draft, ExperimentDraft
from mlbench.config.expanding.matrix import Matrix
from mlbench.config.expanding.rules import Baseline, Rule
from mlbench.config.expanding.workloads import Workloads
from mlbench.config.experiment import Experiment
from mlbench.config.language import variables
from mlbench.config.language.names import Scope, mentions
from mlbench.config.language.variables import ENV_SET
from mlbench.config.library import PRIMARY
from mlbench.config.reading.nested import root
from mlbench.core import backends, catalog
from mlbench.errors import ConfigError, Invalid, mapping, unknown
from mlbench.kinds.registry import kind_of
from mlbench.planning import support
from mlbench.planning.contenders import Contender
from mlbench.planning.workloads import Workload


class Expansion:
    def __init__(self, experiment: Experiment, configs: Configs, draft: ExperimentDraft) -> None:
        self.experiment = experiment
        self.draft = draft
        with self._located():
            self.benchmarks = [benchmarks.parse(*entry) for entry in experiment.benchmarks.items()]
            written = mentions(experiment.exclude).union(*(each.mentions for each in self.benchmarks))
            self.matrix = matrix = Matrix(experiment, written)
            self.options = options.read(matrix, configs)
            swept = [key for key in matrix.contender_keys if len(matrix.axes[key].values) > 1]
            self.baseline = Baseline.parse(self.options.baseline, swept)
            self.warnings: list[str] = []
            env_set = variables.mapping(ENV_SET, dict(self._env_set()))
            self.contenders = Contenders(matrix, configs, draft.interpreters, env_set, draft.origins)
            self.rules = list(
                rules.exclusions(experiment.exclude, matrix.own, matrix.args_keys, matrix.constants())
            )
            self._check_excluded_names()
        patterns = self.options.only or ["*"]
        self.selected = [each for each in self.benchmarks if any(matches(each.name, p) for p in patterns)]
        of_options = {root(key) for key in matrix.run_keys}
        of_settings = matrix.reach(of_options | {root(key) for key in matrix.contender_keys})
        of_settings |= matrix.of_settings().difference(matrix.workload_keys)
        # The names that any benchmark refers to, and those that changed a planned case.
        self.mentioned = written | experiment.mentioned | mentions(experiment.env_set)
        self.used = of_settings | matrix.reach(mentions([experiment.exclude, experiment.env_set]))
        self.baseline_found = False

    def _env_set(self) -> Iterator[tuple[str, Any]]:
        """A reference that has no one value is no error, since earlier releases ran such files."""
        for name, written in self.experiment.env_set.items():
            key = f"{ENV_SET}.{name}"
            try:
                yield name, self.matrix.constants().fill(written, key)
            except Invalid as invalid:
                self.warnings.append(f"{key} is left out, so that variable is not set: {invalid.problem}")

    def count(self) -> int:
        """How many cases there are, at most."""
        points = sum(self.matrix.count(self._spanned(each)) * len(each.variants) for each in self.selected)
        with self._located():
            return points * self.contenders.count()

    def expand(self) -> None:
        with self._located():
            for benchmark in self.selected:
                workloads = Workloads(benchmark)
                for scope in self.matrix.points(self._spanned(benchmark)):
                    self._expand(workloads, scope)

    @contextlib.contextmanager
    def _located(self) -> Iterator[None]:
        try:
            yield
        except Invalid as invalid:
            raise self.experiment.error(invalid) from invalid

    def _check_excluded_names(self) -> None:
        variants = [variant.name for each in self.benchmarks for variant in each.variants if variant.name]
        for rule in self.rules:
            for key, known in (("benchmark", list(self.experiment.benchmarks)), ("variant", variants)):
                for name in (rule.workload | rule.contender).get(key, ()):
                    if name not in known:
                        raise Invalid(f"{rule.key}.{key}", unknown(key, name, known))

    def _spanned(self, benchmark: Benchmark) -> set[str]:
        excluding = set().union(*(rule.names() for rule in self.rules))
        return self.matrix.reach(benchmark.mentions | excluding) | self.matrix.of_settings()

    def _expand(self, workloads: Workloads, scope: Scope) -> None:
        benchmark = workloads.benchmark
        swept = mapping(scope.fill(scope.written.get("args", {}), "args"), "args", "args.size=18")
        names = self.matrix.reach(benchmark.mentions_under(swept))
        self.used |= names
        covering = [rule for rule in self.rules if rule.covers(benchmark.name, scope)]
        if any(not rule.contender for rule in covering):
            return
        combinations = self.contenders.at(scope)
        try:
            workload, taken = workloads.at(scope, swept, names)
            if workload.values["phase"] is None and any("phase" in each for each in workload.uses.values()):
                self._expand_phases(workloads, scope)
                return
            self.used |= workload.used.difference(self.matrix.own) | {f"args.{name}" for name in taken}
            offered = list(self._offered(benchmark, workload, combinations, covering))
            if not workloads.admits(
                workload, [each for each, _, excluded in offered if not excluded], self.options
            ):
                self.draft.left_out.add(workload.id)
                return
        except Invalid as invalid:
            raise self._at_point(invalid, scope, names) from invalid

        if workload.id not in self.draft.comparisons:
            axes = self._axes(workload, scope, names) | {
                f"args.{name}": swept[name] for name in sorted(taken)
            }
            draft = Draft(workload, axes, self.experiment.choices, self.options)
            self.draft.comparisons[workload.id] = draft
        draft = self.draft.comparisons[workload.id]
        if draft.workload is not workload and draft.workload.variants != workload.variants:
            problem = (
                "two combinations of the matrix would get the same case id, "
                "since they differ only in a file's "
                "folder, `tolerance`, `quality` or `calibration`. "
                "Give the files different names, or write each as a benchmark or a variant"
            )
            raise self._at_point(Invalid(f"benchmarks.{benchmark.name}", problem), scope, names)
        draft.choices = {k: v for k, v in draft.choices.items() if self.experiment.choices.get(k) == v}
        for contender, rank, excluded in offered:
            case = contender.case_id(workload)
            if draft.baseline is None and self.baseline.picks(contender):
                draft.baseline = case
            if not excluded:
                draft.contenders.setdefault(case, (rank, contender))
        self.baseline_found |= draft.baseline is not None

    def _expand_phases(self, workloads: Workloads, scope: Scope) -> None:
        if "phase" in scope.own:
            raise Invalid(
                "phase", "an `llm` benchmark needs this setting, so give your own `phase` another name"
            )
        for phase in catalog.choices("phase"):
            self._expand(workloads, Scope({**scope.written, "phase": phase}, scope.own, scope.hydra))

    def _offered(
        self,
        benchmark: Benchmark,
        workload: Workload,
        combinations: list[dict[Contender, int]],
        covering: list[Rule],
    ) -> Iterator[tuple[Contender, int, bool]]:
        """Each contender, with its backend's position and whether it is excluded. Baseline first."""
        for combination in combinations:
            found: list[list[tuple[Contender, int, bool]]] = []
            for on_variant in zip(*(contender.on(workload) for contender in combination), strict=True):
                ranks = dict(zip(on_variant, combination.values(), strict=True))
                with benchmark.variant(on_variant[0].variant).located():
                    able = _able(workload, on_variant)
                excluded = [each for each in able if any(rule.picks(each) for rule in covering)]
                # Under `backend=all` an excluded backend counts as absent, so the next one is the baseline.
                kept = [each for each in able if each not in excluded] or able
                found.append([(each, ranks[each], each in excluded) for each in kept])
            # The backend that runs most variants comes first, so that they share the baseline's framework.
            counts = Counter(each.asked["backend"] for row in found for each, _, out in row if not out)
            self._suggest_backends(workload, counts, len(found))
            for row in found:
                yield from sorted(row, key=lambda item: -counts[item[0].asked["backend"]])

    def _suggest_backends(self, workload: Workload, counts: Counter[str], variants: int) -> None:
        """For the user's code beside an `op` or a model. `counts` has each backend's number of variants."""
        kinds = [kind_of(each) for each in workload.variants.values()]
        if {kind.runs_users_code and not kind.times_overhead for kind in kinds} != {True, False}:
            return
        shared = [name for name, count in counts.items() if count == variants]
        others = [name for name in counts if name not in shared]
        warning = (
            f"Some variants also run on {', '.join(others)}, which makes the sweep longer. "
            f"To time them only beside your own code, add backend={','.join(shared)}"
        )
        if shared and others and warning not in self.warnings:
            self.warnings.append(warning)

    def _axes(self, workload: Workload, scope: Scope, names: set[str]) -> dict[str, Any]:
        axes = {name: scope.value(name) for name in self.matrix.own if name in names}
        for key, value in workload.values.items():
            axis = self.matrix.axes.get(key)
            if axis is None or key in self.matrix.own or catalog.is_unused(key, workload.used):
                continue
            is_set = axis.place.file is None or axis.place.file.stem != PRIMARY
            if is_set or len(axis.values) > 1 or value != catalog.CASE_DEFAULTS[key]:
                axes[key] = value
        return axes

    def _at_point(self, invalid: Invalid, scope: Scope, names: set[str]) -> ConfigError:
        """Add the point of the matrix to an error, since the other points may be valid."""
        values = [f"{name}={value}" for name, value in scope.written.items() if name in {*names, "args"}]
        values = [value for value in values if not value.endswith("=None")]
        if not values or not invalid.key.startswith("benchmarks."):
            return invalid
        return Invalid(invalid.key, f"{invalid.problem} (with {', '.join(values)[:300]})")


def _able(workload: Workload, contenders: Sequence[Contender]) -> Sequence[Contender]:
    """Of the installed backends, those that `backend=all` stands for on this workload.

    If a setting is refused by all of them, those that could otherwise run it are kept, so that their
    `unsupported` records name that setting.
    """
    if len(contenders) == 1:
        return contenders
    definition = workload.variants[contenders[0].variant]
    kind = kind_of(definition)
    contenders = [
        each for each in contenders if kind.is_offered(definition, backends.backend(each.asked["backend"]))
    ] or contenders
    return (
        [each for each in contenders if not support.refusal(definition, each.settings(workload))]
        or [each for each in contenders if support.runs_with_defaults(definition, each.settings(workload))]
        or contenders
    )


def matches(name: str, pattern: str) -> bool:
    # A name may itself hold brackets or a star.
    return name == pattern or fnmatchcase(name, pattern)
