"""Checking the values of a large case that lie outside its sample.

Only the reference convicts: it runs on all the work in blocks, or else on the suspects of `screens`.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from mlbench.checking import gradients, tolerances
from mlbench.checking.arrays import rms
from mlbench.checking.references import hazards, sampling, screens
from mlbench.checking.references.graph_samples import SampledGradient, SampledOutputs
from mlbench.checking.references.sampling import Axis, Sample
from mlbench.checking.references.screens import Suspect
from mlbench.checking.verdict import Evidence, Verdict
from mlbench.graphs.operators.record import size
from mlbench.graphs.reference import evaluate, widened

# Costs are in values touched, as in `graph_outputs`. This much takes a few seconds, and is spent only once.
WHOLE_BUDGET = 2e8
# One block of that.
BLOCK_BUDGET = 4e6
# The most that is spent on the line of a suspect, which correct results hardly ever have.
SUSPECT_BUDGET = 1e9
# Rounding puts a projection this many standard deviations off in next to none of its sums.
DEVIATIONS = 7
# In the other dtypes the rounding of a long sum hides a single wrong value.
FINE = ("float32", "float64")
# A contender is screened against so many others.
MOST_RIVALS = 2

PROJECTED = "by a random projection"
WHOLE = "in full, block by block"
PASSED = "against a contender that passed a full check"
SCREENED = "only for huge values and for rows or columns of zeros"
DISPUTED = (
    "only for huge values, for rows or columns of zeros, and where it differs most from other contenders"
)

Rivals = Sequence[Callable[[], Evidence]]


def _first_fault(verdicts: Iterable[Verdict]) -> Verdict:
    return next((verdict for verdict in verdicts if verdict.problem), Verdict("reference"))


def _affordable(blocks: Iterable[Sample], budget: float) -> Iterator[Sample]:
    """At least the first."""
    for block in blocks:
        yield block
        budget -= block.cost
        if budget <= 0:
            return


def _longest(axes: Iterable[Axis]) -> Axis | None:
    return max(axes, key=lambda axis: axis.length, default=None)


class RestOfOutputs:
    """Its verdict's scope says how the rest was checked."""

    def __init__(self, sampled: SampledOutputs) -> None:
        self.sampled, self.graph = sampled, sampled.graph
        graph = self.graph
        shared = (a for a in sampling.axes(graph) if all(t.name in a.thread for t in graph.outputs))
        axis = _longest(axis for axis in shared if screens.is_linear(graph, axis))
        self.axis = axis if axis and sampling.cost_at(graph, axis, 2) <= WHOLE_BUDGET else None
        self.sharp = bool(self.axis) and all(sampled.precision[t.name] in FINE for t in graph.outputs)
        self.whole = not self.sharp and sampling.cost_in_blocks(graph, BLOCK_BUDGET) <= WHOLE_BUDGET
        self.passed: Evidence | None = None

    @functools.cached_property
    def projection(self) -> screens.Projection:
        assert self.axis
        return screens.Projection(self.graph, self.sampled.whole, self.axis, self.sampled.settings.seed)

    def __call__(self, found: Evidence, rivals: Rivals) -> Verdict:
        if self.whole and not self.passed:
            verdict = self._judge(found, sampling.blocks(self.graph, BLOCK_BUDGET))
            self.passed = None if verdict.problem else found
            return replace(verdict, scope=WHOLE)
        loaded = (load() for load in rivals[: 0 if self.sharp else MOST_RIVALS])
        others = [self.passed] if self.passed else list(loaded)
        blocks = (self._blocks(index, found, others) for index in range(len(self.graph.outputs)))
        how = PASSED if self.passed else PROJECTED if self.axis else DISPUTED if others else SCREENED
        return replace(self._judge(found, chain.from_iterable(blocks)), scope=how)

    def _judge(self, found: Evidence, blocks: Iterable[Sample]) -> Verdict:
        for block in blocks:
            verdict = _first_fault(self.sampled.on(block).judge(found))
            if verdict.problem:
                # The block was picked for being wrong, so its share says nothing of the other values.
                part = block.take(self.graph.outputs[0].name, found["out.0"]).size / found["out.0"].size
                return replace(verdict, share=verdict.share and verdict.share * part)
        return Verdict("reference")

    def _blocks(self, index: int, found: Evidence, others: Sequence[Evidence]) -> Iterator[Sample]:
        """Those that hold the suspects of one output."""
        sampled, key, name = self.sampled, f"out.{index}", self.graph.outputs[index].name
        array, expected, scale = found[key], sampled.expected[name], sampled.scale(name)
        # A value that fails is off by twice this share of the scale, or more.
        least = sampled.allowed(name) / 2 if array.dtype.kind == "f" else 0.0
        around = functools.partial(sampling.blocks, self.graph, BLOCK_BUDGET, name)
        if not self.sharp:
            disputed = (screens.disputed(array, other.get(key), scale, least) for other in others)
            for suspect in chain(screens.standing_out(array, expected), *disputed):
                yield from islice(around(suspect), 1)
        if self.axis and not self.passed:
            rounding = rms(sampled.sample.take(name, array) - expected)
            noise = DEVIATIONS * rounding * float(np.linalg.norm(self.projection.weights))
            for suspect in self.projection.suspects(index, array, max(noise, least * scale)):
                yield from _affordable(around(suspect), SUSPECT_BUDGET)


class RestOfGradient:
    """The same for one input's gradient. Its projection is the slope of each position along one axis."""

    def __init__(self, sampled: SampledGradient) -> None:
        self.sampled, self.graph, self.name = sampled, sampled.graph, sampled.name
        graph = self.graph
        self.tensor = next(tensor for tensor in graph.inputs if tensor.name == self.name)
        own = sampling.axes(graph, self.name)
        shared = [axis for axis in own if all(tensor.name in axis.thread for tensor in graph.outputs)]
        linear = _longest(axis for axis in shared if screens.is_linear(graph, axis))
        self.axis, self.linear = linear or _longest(shared), bool(linear)
        cost = sampling.cost_at(graph, linear, 2) if linear else 2 * sampling.cost_in_blocks(graph, math.inf)
        self.projected = cost <= WHOLE_BUDGET and not hazards.visible_choices(graph)
        shape = sampling.shape_at_one(self.tensor, self.axis) if self.axis else self.tensor.shape
        self.direction = functools.partial(screens.weights, sampled.seed, shape)

    @functools.cached_property
    def expected(self) -> np.ndarray:
        """The slope of each position along the axis; without one, that of the whole."""
        graph, axis, sampled, direction = self.graph, self.axis, self.sampled, widened(self.direction())
        if axis and self.linear:
            gains = screens.mapped(graph, sampled.whole, axis, {self.name: direction})
            return np.sum(
                [
                    screens.slopes_along(cotangent, gains[index][0], axis.thread[graph.outputs[index].name])
                    for index, cotangent in sampled.cotangents.items()
                ],
                axis=0,
            )
        runs = sampling.runs(graph, axis, BLOCK_BUDGET) if axis else [Sample({}, 0.0)]
        return np.concatenate([self._slopes(run, direction) for run in runs])

    def _slopes(self, run: Sample, direction: np.ndarray) -> np.ndarray:
        graph, sampled = self.graph, self.sampled
        inputs = {t.name: widened(run.take(t.name, sampled.whole[t.name])) for t in graph.inputs}
        x = inputs[self.name]
        step = gradients.KINKED_STEP * (rms(x) or 1.0)
        ahead, behind = (evaluate(graph, inputs | {self.name: x + s * direction}) for s in (step, -step))
        total = np.zeros(1)
        for index, cotangent in sampled.cotangents.items():
            name = graph.outputs[index].name
            terms = (ahead[index] - behind[index]) * run.take(name, cotangent)
            kept = self.axis.thread[name] if self.axis else None
            total = total + terms.sum(tuple(axis for axis in range(terms.ndim) if axis != kept))
        return total / (2 * step)

    def __call__(self, found: Evidence, rivals: Rivals) -> Verdict:
        sampled, key = self.sampled, f"grad.{self.name}"
        array, typical = found[key], sampled.typical(found)
        allowed = tolerances.for_gradients(sampled.dtype, sampled.kinked, sampled.tolerance)
        around = functools.partial(sampling.blocks, self.graph, BLOCK_BUDGET, self.name, gradient=True)
        sharp = self.projected and sampled.dtype in FINE and not sampled.kinked
        rivals = rivals[: 0 if sharp else MOST_RIVALS]
        disputed = (screens.disputed(array, load().get(key), typical, allowed) for load in rivals)
        suspects = chain(screens.standing_out(array, sampled.sample.take(self.name, array)), *disputed)
        lines = self._suspects(array, allowed * typical) if self.projected else ()
        budget = SUSPECT_BUDGET / gradients.DIRECTIONS
        blocks = chain(
            ((next(around(suspect)), suspect) for suspect in suspects),
            ((block, line) for line in lines for block in _affordable(around(line), budget)),
        )
        verdict = _first_fault(sampled.judge_suspect(found, *block, typical) for block in blocks)
        return replace(verdict, scope=PROJECTED if self.projected else DISPUTED if rivals else SCREENED)

    def _suspects(self, array: np.ndarray, least: float) -> Iterator[Suspect]:
        """`least` is for one value."""
        along = self.axis.thread[self.name] if self.axis else 0
        given = screens.slopes_along(array if self.axis else array[None], self.direction(), along)
        misses = np.abs(given - self.expected)
        if misses.max() > least * math.sqrt(size(self.tensor) / len(misses)):
            yield {along: int(misses.argmax())} if self.axis else {}
