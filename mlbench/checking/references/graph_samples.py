"""Judging outputs and gradients by a graph's reference, on one sample of the work."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mlbench.checking import choices, differences, gradients, ordinary, tolerances
from mlbench.checking.arrays import rms, spread
from mlbench.checking.references import hazards
from mlbench.checking.references.sampling import Sample
from mlbench.checking.verdict import Evidence, Verdict
from mlbench.graphs.reference import evaluate, widened
from mlbench.worker import Graph, Settings, Tensor, values

# Some values are far more sensitive than the rest, and the check uses the worst. A response of up to this
# many times the root mean square is expected by chance.
PEAK = 4
# One disturbance says little about a tensor of a few values, so up to this cost there are several.
REPEATED_COST = 2.5e6
REPEATS = 8
# A suspect's gradient may be the worst rounded of millions, so it gets this many times the tolerance.
SUSPECT_MARGIN = 4
# It may also lie at a kink. So many disturbances, in both directions, all but surely cross that.
SUSPECT_DRAWS = 4

Arrays = Mapping[str, np.ndarray]


class SampledOutputs:
    def __init__(
        self,
        graph: Graph,
        whole: Arrays,
        sample: Sample,
        settings: Settings,
        tolerance: float | None,
        least_spreads: Mapping[str, float] = {},
    ) -> None:
        self.graph, self.whole, self.sample = graph, whole, sample
        self.settings, self.tolerance = settings, tolerance
        self.precision = hazards.precision(graph, settings.tf32)
        self.arrays = {tensor.name: sample.take(tensor.name, whole[tensor.name]) for tensor in graph.inputs}
        self.makers = {tensor.name: node for node in graph.nodes for tensor in node.outputs}
        ranked = [t.name for n in graph.nodes if n.op == "topk" for t in (n.inputs[0], n.outputs[0])]
        names = [*(tensor.name for tensor in graph.outputs), *ranked]
        self.expected = dict(zip(names, evaluate(graph, self.arrays, names), strict=True))
        self.spreads = {n: max(spread(a), least_spreads.get(n, 0.0)) for n, a in self.expected.items()}

    def on(self, sample: Sample) -> "SampledOutputs":
        """The judge of another sample, which may be too small to have a spread of its own."""
        return SampledOutputs(self.graph, self.whole, sample, self.settings, self.tolerance, self.spreads)

    def scale(self, name: str) -> float:
        return max(self.spreads[name], tolerances.SMALLEST_NORMAL[self.precision[name]])

    def allowed(self, name: str) -> float:
        return tolerances.VALUES[self.precision[name]] if self.tolerance is None else self.tolerance

    @functools.cached_property
    def sensitivities(self) -> dict[str, tuple[float, np.ndarray]]:
        """How much each tensor, and each value, changes per unit of relative error in the operators' inputs.

        With cancellation or in a deep graph, this can be far larger than the tensor's own values.
        """
        random = np.random.default_rng(values.generator(self.settings.seed, "disturbance").randint(2**31))

        def disturb(array: np.ndarray) -> np.ndarray:
            return array * (1 + tolerances.DISTURBANCE * random.standard_normal(array.shape))

        repeats = REPEATS if self.sample.cost < REPEATED_COST else 1
        squares = dict.fromkeys(self.expected, 0.0)
        each = {name: np.zeros(array.shape) for name, array in self.expected.items()}
        for _ in range(repeats):
            moved = evaluate(self.graph, self.arrays, list(squares), disturb=disturb)
            for name, array in zip(self.expected, moved, strict=True):
                response = np.asarray(np.abs(array - self.expected[name]) / tolerances.DISTURBANCE)
                typical = max(rms(response), float(response.max()) / PEAK)
                squares[name] += typical**2 / repeats
                each[name] += response / repeats
        return {name: (math.sqrt(square), each[name]) for name, square in squares.items()}

    def judge(self, found: Evidence) -> Iterator[Verdict]:
        for index, tensor in enumerate(self.graph.outputs):
            yield from self._one(f"out.{index}", self.sample.take(tensor.name, found[f"out.{index}"]), tensor)

    def _one(self, key: str, found: np.ndarray, tensor: Tensor) -> Iterator[Verdict]:
        name, node = tensor.name, self.makers[tensor.name]
        # The tensor that gives the scale. For topk's indices it is the values that they pick.
        basis = node.outputs[0].name if node.op == "topk" else name
        scale = max(self.spreads[basis], tolerances.SMALLEST_NORMAL[self.precision[name]])
        verdict = self._check(key, found, tensor, scale)
        # The second evaluation is paid for only where it could change the verdict.
        if verdict.problem and verdict.tolerance and self.sensitivities[basis][0] > scale:
            scale = self.sensitivities[basis][0]
            verdict = self._check(key, found, tensor, scale)
        yield verdict
        expected = self.expected[name]
        if node.op == "dropout":
            expected = expected * (found != 0) / (1 - node.args["rate"])
        yield from ordinary.compare(
            key,
            found,
            expected,
            self.allowed(name),
            scale,
            self.precision[name],
            positions=self.sample.positions(name),
            response=lambda: self.sensitivities[name][1],
        )

    def _check(self, key: str, found: np.ndarray, tensor: Tensor, scale: float) -> Verdict:
        node, dtype, allowed = (
            self.makers[tensor.name],
            self.precision[tensor.name],
            self.allowed(tensor.name),
        )
        expected, where = self.expected[tensor.name], self.sample.positions(tensor.name)
        if node.op == "dropout":
            return choices.dropout(key, found, expected, node.args["rate"], dtype, allowed, scale, where)
        if node.op == "topk" and not tensor.is_float:
            x, top = node.inputs[0].name, node.outputs[0].name
            # Inputs are the same for everyone, so only exact ties leave a choice.
            slack = allowed if x in self.makers else 0.0
            return choices.top_indices(key, found, self.expected[x], self.expected[top], slack, scale, where)
        return differences.compare(key, found, expected, allowed, scale, positions=where)


@dataclass
class SampledGradient:
    """The check of the gradient of the input `name`."""

    graph: Graph
    whole: Arrays
    sample: Sample
    name: str
    cotangents: Mapping[int, np.ndarray]
    seed: int
    dtype: str
    tolerance: float | None

    def __post_init__(self) -> None:
        self.kinked = hazards.computed_values_meet_kinks(self.graph)
        self.keep_order = self.name in hazards.inputs_at_kinks(self.graph)
        self.own_choices = hazards.visible_choices(self.graph)
        self.shared = None if self.own_choices else self._slopes({}, self.sample)

    def judge(self, found: Evidence) -> Verdict:
        gradient = self.sample.take(self.name, found[f"grad.{self.name}"])
        return (self.shared or self._slopes(found, self.sample)).judge(gradient, self.dtype, self.tolerance)

    def typical(self, found: Evidence) -> float:
        """The size of one value of a gradient that has passed."""
        if self.shared:
            return self.shared.scale / math.sqrt(self.shared.directions[0].size)
        return rms(self.sample.take(self.name, found[f"grad.{self.name}"]))

    def judge_suspect(
        self, found: Evidence, sample: Sample, at: Mapping[int, int], typical: float
    ) -> Verdict:
        """For values that were picked for looking wrong, and may be too few for rounding to even out."""
        gradient, cut = sample.take(self.name, found[f"grad.{self.name}"]), sample.positions(self.name)
        # Where there are no kinks, a suspect is judged apart from the rest of its image.
        at = {} if self.kinked or self.keep_order else {a: i for a, i in at.items() if a not in cut}
        only = np.zeros(gradient.shape, bool)
        only[tuple(at.get(axis, slice(None)) for axis in range(only.ndim))] = True
        slopes = self._slopes(found, sample, only)
        slopes = replace(slopes, scale=max(slopes.scale, typical * math.sqrt(only.sum())))
        allowed = SUSPECT_MARGIN * max(tolerances.GRADIENTS[self.dtype], self.tolerance or 0.0)
        # Some tens of roundings, which move the slopes at least as far as a contender's own could.
        shift = tolerances.VALUES[self.dtype]
        for draw in range(2 * SUSPECT_DRAWS):
            verdict = slopes.judge(gradient, self.dtype, allowed)
            if not verdict.problem:
                return verdict
            moved = self._slopes(found, sample, only, (-1) ** draw * shift, draw // 2).expected
            allowed = max(allowed, 2 * rms(moved - slopes.expected) / (slopes.scale or math.inf))
        verdict = slopes.judge(gradient, self.dtype, allowed)
        spans = {a: f"{kept[0]}:{kept[-1] + 1}" if len(kept) > 1 else kept[0] for a, kept in cut.items()}
        where = f"[{', '.join(str(at.get(a, spans.get(a, ':'))) for a in range(gradient.ndim))}]"
        return replace(verdict, problem=verdict.problem and f"at {where}, {verdict.problem}")

    def _slopes(
        self,
        found: Evidence,
        sample: Sample,
        only: np.ndarray | None = None,
        shift: float = 0.0,
        draw: int = 0,
    ) -> gradients.Slopes:
        """With a `shift`, those at inputs that are disturbed by this share."""
        graph = self.graph
        # The gradient must match the dropout mask or the topk order in this contender's own outputs.
        chosen = {}
        for number, index in self.own_choices.items():
            node, shown = graph.nodes[number], sample.take(graph.outputs[index].name, found[f"out.{index}"])
            if node.op == "dropout":
                chosen[number] = {"kept": shown != 0}
            else:
                chosen[number] = {"indices": np.clip(widened(shown), 0, node.inputs[0].shape[-1] - 1)}
        inputs = {t.name: widened(sample.take(t.name, self.whole[t.name])) for t in graph.inputs}
        factors = {
            name: 1 + shift * values.draw(self.seed, f"shift.{draw}.{name}", array.shape, "float64")
            for name, array in inputs.items()
            if shift and array.dtype.kind == "f"
        }

        def forward(arrays: Arrays) -> list[np.ndarray]:
            moved = {name: arrays[name] * factor for name, factor in factors.items()}
            return evaluate(graph, {**arrays, **moved}, choices=chosen)

        cotangents = {i: sample.take(graph.outputs[i].name, c) for i, c in self.cotangents.items()}
        return gradients.slopes(
            forward,
            inputs,
            self.name,
            cotangents,
            self.seed,
            kinked=self.kinked,
            keep_order=self.keep_order,
            only=only,
        )
