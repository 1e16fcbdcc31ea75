"""Expanding one composition of an experiment: benchmarks x points of the matrix x contenders."""

import contextlib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from mlbench.errors import ConfigError, Invalid, unknown
from mlbench.planning.composing import Configs
from mlbench.planning.expanding import benchmarks, options, rules
from mlbench.planning.expanding.benchmarks import Benchmark
from mlbench.planning.expanding.comparisons import Candidate, Draft, Gathering
from mlbench.planning.expanding.contenders import Choice, Contender, Contenders
from mlbench.planning.expanding.matrix import Matrix
from mlbench.planning.expanding.rules import Rule
from mlbench.planning.expanding.workloads import Resolved, Resolver, Workload, is_idle
from mlbench.planning.experiment import Experiment
from mlbench.planning.language import settings
from mlbench.planning.language.names import Scope, mentions
from mlbench.planning.library import PRIMARY
from mlbench.planning.reading.nested import root


class Expansion:
    def __init__(self, experiment: Experiment, configs: Configs, gathering: Gathering) -> None:
        self.experiment = experiment
        self.gathering = gathering
        with self._located():
            self.benchmarks = [benchmarks.parse(*entry) for entry in experiment.benchmarks.items()]
            written = mentions(experiment.exclude).union(*(each.mentions for each in self.benchmarks))
            self.matrix = matrix = Matrix(experiment, written)
            self.options = options.read(matrix, configs)
            self.contenders = Contenders(matrix, configs, gathering.interpreters)
            self.rules = list(
                rules.exclusions(experiment.exclude, matrix.own, matrix.args_keys, matrix.constants())
            )
            self._check_excluded_names()
        patterns = self.options.only or ["*"]
        self.selected = [each for each in self.benchmarks if any(matches(each.name, p) for p in patterns)]
        of_options = {root(key) for key in matrix.run_keys}
        of_settings = matrix.reach(of_options | {root(key) for key in matrix.contender_keys})
        of_settings |= matrix.of_settings().difference(settings.WORKLOAD)
        # The names that any benchmark refers to, and those that have a part in what was planned.
        self.mentioned = written | experiment.mentioned
        self.used = of_settings | matrix.reach(mentions(experiment.exclude))
        self.baseline_found = False

    def count(self) -> int:
        """How many cases there are, at most."""
        points = sum(self.matrix.count(self._spanned(each)) * len(each.variants) for each in self.selected)
        return points * self.contenders.count()

    def expand(self) -> None:
        with self._located():
            for benchmark in self.selected:
                resolver = Resolver(benchmark)
                for scope in self.matrix.points(self._spanned(benchmark)):
                    self._expand(resolver, scope)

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

    def _expand(self, resolver: Resolver, scope: Scope) -> None:
        benchmark = resolver.benchmark
        swept = scope.fill(scope.written.get("args", {}), "args")
        if not isinstance(swept, dict):
            raise Invalid("args", f"expected names and values, as in args.size=18, not {swept!r}")
        names = self.matrix.reach(benchmark.mentions_under(swept))
        self.used |= names
        covering = [rule for rule in self.rules if rule.covers(benchmark.name, scope)]
        if any(not rule.contender for rule in covering):
            return
        choices = self.contenders.at(scope)
        try:
            workload, taken = resolver.workload(scope, swept, names)
            self.used |= workload.uses | {f"args.{name}" for name in taken}
            offers = list(self._offers(workload, choices, covering))
            if not self._within_limits(workload, [each for each, excluded in offers if not excluded]):
                return
        except Invalid as invalid:
            raise self._at_point(invalid, scope, names) from invalid

        if workload.id not in self.gathering.drafts:
            axes = self._axes(workload, scope, names) | {
                f"args.{name}": swept[name] for name in sorted(taken)
            }
            draft = Draft(benchmark.name, workload, axes, self.experiment.choices, self.options)
            self.gathering.drafts[workload.id] = draft
        draft = self.gathering.drafts[workload.id]
        if draft.workload is not workload and draft.workload.definitions() != workload.definitions():
            problem = (
                "two points of the matrix differ only in a file's folder or in `tolerance`, which a case's "
                "id leaves out. Give the files different names, or write each as a benchmark or a variant"
            )
            raise self._at_point(Invalid(f"benchmarks.{benchmark.name}", problem), scope, names)
        draft.choices = {k: v for k, v in draft.choices.items() if self.experiment.choices.get(k) == v}
        for candidate, excluded in offers:
            draft.offer(candidate, excluded)
        self.baseline_found |= draft.baseline is not None

    def _offers(
        self, workload: Workload, choices: list[Choice], covering: list[Rule]
    ) -> Iterator[tuple[Candidate, bool]]:
        """Each contender, in the order of the axes, with whether it is excluded."""
        for choice in choices:
            for resolved in self._variants(workload, choice.contenders[0]):
                candidates = [Candidate(workload, resolved, contender) for contender in choice.contenders]
                offers = [(each, any(rule.picks(each.applied) for rule in covering)) for each in candidates]
                if choice.is_all:
                    # Where none can run, those that only a setting stops stay, and their records name it.
                    offers = (
                        [offer for offer in offers if offer[0].can_run()]
                        or [offer for offer in offers if offer[0].could_run()]
                        or offers
                    )
                    offers = [offer for offer in offers if not offer[1]] or offers
                yield from offers

    def _variants(self, workload: Workload, contender: Contender) -> list[Resolved]:
        wanted = contender.asked["variant"]
        return [each for each in workload.variants if wanted is None or each.variant.name in (wanted, None)]

    def _within_limits(self, workload: Workload, candidates: list[Candidate]) -> bool:
        sizes = [workload.size(each.resolved, each.settings.dtype) for each in candidates]
        most = self.options.max_flops
        if most is not None and any(flops is not None and flops > most for flops, _ in sizes):
            self.gathering.left_out.add(workload.id)
            return False
        for candidate, (_, size) in zip(candidates, sizes, strict=True):
            if size > self.options.max_bytes:
                problem = (
                    f"its tensors take {size >> 30:,} GiB ({size:,} bytes), over the limit of "
                    f"{self.options.max_bytes:,.0f} bytes per case. Make them smaller, or raise max_bytes"
                )
                raise Invalid(candidate.resolved.variant.key, problem)
        for resolved in {each.resolved.variant.name: each.resolved for each in candidates}.values():
            resolved.check_files()
        if candidates and workload.standard:
            workload.standard.check_files()
        return True

    def _axes(self, workload: Workload, scope: Scope, names: set[str]) -> dict[str, Any]:
        axes = {name: scope.value(name) for name in self.matrix.own if name in names}
        for key, value in workload.values.items():
            axis = self.matrix.axes.get(key)
            if axis is None or is_idle(key, workload.uses):
                continue
            is_set = axis.place.file is None or axis.place.file.stem != PRIMARY
            if is_set or len(axis.values) > 1 or value != settings.PLAIN[key]:
                axes[key] = value
        return axes

    def _at_point(self, invalid: Invalid, scope: Scope, names: set[str]) -> ConfigError:
        """Say which point of the matrix it was, since the others may be fine."""
        values = [f"{name}={value}" for name, value in scope.written.items() if name in {*names, "args"}]
        values = [value for value in values if not value.endswith("=None")]
        if not values or not invalid.key.startswith("benchmarks."):
            return invalid
        return Invalid(invalid.key, f"{invalid.problem} (with {', '.join(values)[:300]})")


def matches(name: str, pattern: str) -> bool:
    # A name may itself hold brackets or a star.
    return name == pattern or fnmatchcase(name, pattern)
