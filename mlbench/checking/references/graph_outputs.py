"""Judging a contender's evidence by a graph's reference."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from mlbench.checking import closeness, gradients, tolerances
from mlbench.checking.references import hazards, sampling
from mlbench.checking.references.graph_rest import RestOfGradient, RestOfOutputs, Rivals
from mlbench.checking.references.graph_samples import SampledGradient, SampledOutputs
from mlbench.checking.verdict import Evidence, Oracle, OracleWithRivals, Verdict
from mlbench.graphs import work
from mlbench.worker import Graph, Settings, Tensor, values

# Costs are in values touched, of which the reference does some tens of millions a second.
# Outputs are sampled down to this.
OUTPUT_BUDGET = 20e6
# The same for one evaluation towards a gradient, which takes eight.
GRADIENT_BUDGET = 2e6
# Work that cannot be sampled below this in all is left to the peers.
MOST_COST = 1e9
# So is work of which one evaluation costs this much, since its float64 tensors take gigabytes.
MOST_AT_ONCE = 2e8

Arrays = Mapping[str, np.ndarray]


def oracle(graph: Graph, arrays: Arrays, settings: Settings, tolerance: float | None = None) -> Oracle | None:
    """The judge of `mode=infer` or `grad` on these inputs, or None if the reference would take too long."""
    if hidden := hazards.hidden_choice(graph):
        unchecked = Verdict("none", scope=f"checked only for shapes and finite values, since {hidden}")
        return lambda found: unsound(graph, settings, found) or unchecked

    sample = sampling.choose(graph, OUTPUT_BUDGET, settings.seed)
    wrt = _differentiated(graph, settings)
    parts = {tensor: sampling.choose(graph, GRADIENT_BUDGET, settings.seed, tensor.name) for tensor in wrt}
    total = sample.cost + 2 * gradients.DIRECTIONS * sum(part.cost for part in parts.values())
    if total > MOST_COST or sample.cost > MOST_AT_ONCE:
        return None

    outputs = SampledOutputs(graph, arrays, sample, settings, tolerance)
    cotangents = {
        index: values.cotangent(settings.seed, index, tensor.shape, tensor.dtype)
        for index, tensor in enumerate(graph.outputs)
        if wrt and tensor.is_float
    }
    dtype = tolerances.coarsest(outputs.precision.values())
    checks = {
        tensor: SampledGradient(graph, arrays, part, tensor.name, cotangents, settings.seed, dtype, tolerance)
        for tensor, part in parts.items()
    }
    return _Judge(outputs, checks)


class _Judge(OracleWithRivals):
    def __init__(self, outputs: SampledOutputs, checks: Mapping[Tensor, SampledGradient]) -> None:
        self.outputs, self.checks, self.graph = outputs, checks, outputs.graph
        described = {f"out.{i}": outputs.sample.describe(t) for i, t in enumerate(self.graph.outputs)}
        # What checks the values outside each sample, by the name that the scope gives them.
        self.rests: dict[str, Callable[[Evidence, Rivals], Verdict]] = {}
        if cut := [name for name, text in described.items() if text]:
            self.rests[", ".join(cut)] = RestOfOutputs(outputs)
        for tensor, check in checks.items():
            if text := check.sample.describe(tensor):
                described[f"grad.{tensor.name}"] = text
                self.rests[f"grad.{tensor.name}"] = RestOfGradient(check)
        self.sampled = ", ".join(f"{name} {text}" for name, text in described.items() if text)

    def __call__(self, found: Evidence, rivals: Rivals = ()) -> Verdict:
        methods: dict[str | None, list[str]] = {}

        def verdicts() -> Iterator[Verdict]:
            yield from self.outputs.judge(found)
            yield from (check.judge(found) for check in self.checks.values())
            for name, rest in self.rests.items():
                verdict = rest(found, rivals)
                methods.setdefault(verdict.scope, []).append(name)
                if verdict.problem:
                    yield verdict

        verdict = unsound(self.graph, self.outputs.settings, found) or closeness.worst(verdicts())
        if verdict.against == "none":
            return verdict
        rests = (f"the rest of {', '.join(names)} was checked {how}" for how, names in methods.items())
        scope = "; ".join([f"sampled: {self.sampled}", *rests]) if self.sampled else None
        random = any(node.op == "dropout" for node in self.graph.nodes)
        return replace(verdict, against="statistics" if random else "reference", scope=scope)


def unsound(graph: Graph, settings: Settings, found: Evidence) -> Verdict | None:
    """What is wrong with the results' shapes and finiteness, which takes no reference to see."""
    shapes = {f"out.{index}": tensor.shape for index, tensor in enumerate(graph.outputs)}
    shapes |= {f"grad.{tensor.name}": tensor.shape for tensor in _differentiated(graph, settings)}
    flaws = (closeness.non_finite(name, found[name]) for name in shapes)
    problem = closeness.misshapen(found, shapes) or next(filter(None, flaws), None)
    return Verdict("reference", problem=problem) if problem else None


def _differentiated(graph: Graph, settings: Settings) -> list[Tensor]:
    return work.differentiated(graph) if settings.mode == "grad" else []
