"""Judging a contender's evidence by a graph's reference."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np

from mlbench.checking import choices, closeness, gradients, tolerances
from mlbench.checking.references import hazards, sampling
from mlbench.checking.references.sampling import Sample
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.graphs import work
from mlbench.graphs.reference import evaluate, widened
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
# Some values are far more sensitive than the rest, and the check uses the worst. A response of up to this
# many times the root mean square is expected by chance.
PEAK = 4

Arrays = Mapping[str, np.ndarray]


def oracle(graph: Graph, arrays: Arrays, settings: Settings, tolerance: float | None = None) -> Oracle | None:
    """The judge of `mode=infer` or `grad` on these inputs, or None if the reference would take too long."""
    if hidden := hazards.hidden_choice(graph):
        unchecked = Verdict("none", scope=f"only shapes and finiteness: {hidden}")
        return lambda found: unsound(graph, settings, found) or unchecked

    sample = sampling.choose(graph, OUTPUT_BUDGET, settings.seed)
    wrt = _differentiated(graph, settings)
    parts = {tensor: sampling.choose(graph, GRADIENT_BUDGET, settings.seed, tensor.name) for tensor in wrt}
    total = sample.cost + 2 * gradients.DIRECTIONS * sum(part.cost for part in parts.values())
    if total > MOST_COST or sample.cost > MOST_AT_ONCE:
        return None

    outputs = _Outputs(graph, arrays, sample, settings, tolerance)
    cotangents = {
        index: values.cotangent(settings.seed, index, tensor.shape, tensor.dtype)
        for index, tensor in enumerate(graph.outputs)
        if wrt and tensor.is_float
    }
    checks = [_gradient(graph, arrays, part, t.name, cotangents, settings.seed) for t, part in parts.items()]
    described = {f"out.{index}": sample.describe(tensor) for index, tensor in enumerate(graph.outputs)}
    described |= {f"grad.{tensor.name}": part.describe(tensor) for tensor, part in parts.items()}
    sampled = ", ".join(f"{name} {text}" for name, text in described.items() if text)
    scope = f"sampled: {sampled}" if sampled else None
    random = any(node.op == "dropout" for node in graph.nodes)
    dtype = tolerances.coarsest(outputs.precision.values())

    def judge(found: Evidence) -> Verdict:
        verdicts = chain(outputs.judge(found), (check(found, dtype, tolerance) for check in checks))
        verdict = unsound(graph, settings, found) or closeness.worst(verdicts)
        if verdict.against == "none":
            return verdict
        return replace(verdict, against="statistics" if random else "reference", scope=scope)

    return judge


def unsound(graph: Graph, settings: Settings, found: Evidence) -> Verdict | None:
    """What is wrong with the results' shapes and finiteness, which takes no reference to see."""
    shapes = {f"out.{index}": tensor.shape for index, tensor in enumerate(graph.outputs)}
    shapes |= {f"grad.{tensor.name}": tensor.shape for tensor in _differentiated(graph, settings)}
    flaws = (closeness.non_finite(name, found[name]) for name in shapes)
    problem = closeness.misshapen(found, shapes) or next(filter(None, flaws), None)
    return Verdict("reference", problem=problem) if problem else None


def _differentiated(graph: Graph, settings: Settings) -> list[Tensor]:
    return work.differentiated(graph) if settings.mode == "grad" else []


class _Outputs:
    """The reference's outputs on one sample."""

    def __init__(
        self, graph: Graph, arrays: Arrays, sample: Sample, settings: Settings, tolerance: float | None
    ) -> None:
        self.graph, self.sample, self.seed, self.tolerance = graph, sample, settings.seed, tolerance
        self.precision = hazards.precision(graph, settings.tf32)
        self.arrays = {tensor.name: sample.take(tensor.name, arrays[tensor.name]) for tensor in graph.inputs}
        self.makers = {tensor.name: node for node in graph.nodes for tensor in node.outputs}
        ranked = [t.name for n in graph.nodes if n.op == "topk" for t in (n.inputs[0], n.outputs[0])]
        names = [*(tensor.name for tensor in graph.outputs), *ranked]
        self.expected = dict(zip(names, evaluate(graph, self.arrays, names), strict=True))
        self.spreads = {name: closeness.spread(array) for name, array in self.expected.items()}

    @functools.cached_property
    def sensitivities(self) -> dict[str, float]:
        """How much each tensor changes per unit of relative error in the operators' inputs.

        With cancellation or in a deep graph, this can be far larger than the tensor's own values.
        """
        random = np.random.default_rng(values.generator(self.seed, "disturbance").randint(2**31))

        def disturb(array: np.ndarray) -> np.ndarray:
            return array * (1 + tolerances.DISTURBANCE * random.standard_normal(array.shape))

        # One draw says little about a tensor of a few values.
        repeats = 8 if self.sample.cost < OUTPUT_BUDGET / 8 else 1
        squares = dict.fromkeys(self.expected, 0.0)
        for _ in range(repeats):
            moved = evaluate(self.graph, self.arrays, list(squares), disturb=disturb)
            for name, array in zip(self.expected, moved, strict=True):
                response = np.asarray(np.abs(array - self.expected[name]))
                typical = max(closeness.rms(response), float(response.max()) / PEAK)
                squares[name] += typical**2 / repeats
        return {name: square**0.5 / tolerances.DISTURBANCE for name, square in squares.items()}

    def judge(self, found: Evidence) -> Iterator[Verdict]:
        for index, tensor in enumerate(self.graph.outputs):
            key, node = f"out.{index}", self.makers[tensor.name]
            # The tensor that gives the scale. For topk's indices it is the values that they pick.
            basis = node.outputs[0].name if node.op == "topk" else tensor.name
            check = functools.partial(self._check, key, self.sample.take(tensor.name, found[key]), tensor)
            scale = max(self.spreads[basis], tolerances.SMALLEST_NORMAL[self.precision[tensor.name]])
            verdict = check(scale)
            # The second evaluation is paid for only where it could change the verdict.
            if verdict.problem and verdict.tolerance and self.sensitivities[basis] > scale:
                verdict = check(self.sensitivities[basis])
            yield verdict

    def _check(self, key: str, found: np.ndarray, tensor: Tensor, scale: float) -> Verdict:
        node, dtype = self.makers[tensor.name], self.precision[tensor.name]
        allowed = tolerances.VALUES[dtype] if self.tolerance is None else self.tolerance
        expected, where = self.expected[tensor.name], self.sample.positions(tensor.name)
        if node.op == "dropout":
            return choices.dropout(key, found, expected, node.args["rate"], dtype, allowed, scale, where)
        if node.op == "topk" and not tensor.is_float:
            x, top = node.inputs[0].name, node.outputs[0].name
            # Inputs are the same for everyone, so only exact ties leave a choice.
            slack = allowed if x in self.makers else 0.0
            return choices.top_indices(key, found, self.expected[x], self.expected[top], slack, scale, where)
        return closeness.compare(key, found, expected, allowed, scale, positions=where)


def _gradient(
    graph: Graph, arrays: Arrays, sample: Sample, name: str, cotangents: Mapping[int, np.ndarray], seed: int
) -> Callable[[Evidence, str, float | None], Verdict]:
    """The check of one input's gradient, on one sample."""
    cotangents = {index: sample.take(graph.outputs[index].name, c) for index, c in cotangents.items()}
    kinked, keep_order = hazards.computed_values_meet_kinks(graph), name in hazards.inputs_at_kinks(graph)

    def slopes(chosen: Mapping[int, Arrays]) -> gradients.Slopes:
        inputs = {t.name: widened(sample.take(t.name, arrays[t.name])) for t in graph.inputs}
        forward = functools.partial(evaluate, graph, choices=chosen)
        return gradients.slopes(forward, inputs, name, cotangents, seed, kinked=kinked, keep_order=keep_order)

    own_choices = hazards.visible_choices(graph)
    shared = None if own_choices else slopes({})

    def judge(found: Evidence, dtype: str, tolerance: float | None) -> Verdict:
        # The gradient must match the dropout mask or the topk order in this contender's own outputs.
        chosen = {}
        for number, index in own_choices.items():
            node, shown = graph.nodes[number], sample.take(graph.outputs[index].name, found[f"out.{index}"])
            if node.op == "dropout":
                chosen[number] = {"kept": shown != 0}
            else:
                chosen[number] = {"indices": np.clip(widened(shown), 0, node.inputs[0].shape[-1] - 1)}
        return (shared or slopes(chosen)).judge(sample.take(name, found[f"grad.{name}"]), dtype, tolerance)

    return judge
