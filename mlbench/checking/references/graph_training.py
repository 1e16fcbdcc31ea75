"""Judging a contender's training: its loss and gradient by the reference, and its updates by the formulas.

A model has too many weights to differentiate the reference by each in turn, so each direction moves them all.
It is scaled so that every weight tensor adds about 1 to the slope, and none is masked by a larger one.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mlbench.checking import closeness, differences, gradients, tolerances, training
from mlbench.checking.arrays import rms
from mlbench.checking.references import hazards, sampling
from mlbench.checking.references.graph_outputs import MOST_AT_ONCE
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.graphs.reference import evaluate, widened
from mlbench.worker import Graph, Optimizer, Settings, trained

# One more direction runs along the gradient itself, and always detects a wrong scale.
RANDOM_DIRECTIONS = 2
# Two give a rough estimate, so an error that may be due to rounding is judged by the RMS over this many.
MORE_DIRECTIONS = 8
# A step changes the loss by this share over the tolerance, which is some hundred times float64's rounding.
RESOLUTION = 1e-13
# Even if every gradient vanishes, rounding noise scales with this share of the norm expected from the
# sizes of the loss and the weight.
VANISHING = 1e-2

Arrays = Mapping[str, np.ndarray]


def oracle(
    graph: Graph, arrays: Arrays, settings: Settings, optimizer: Optimizer, tolerance: float | None = None
) -> Oracle | None:
    """The judge of `mode=train` on a graph that ends in its loss, if the reference is affordable."""
    if hidden := hazards.hidden_choice(graph):
        unchecked = Verdict("none", scope=f"checked only for shapes and finite values, since {hidden}")
        return lambda found: unsound(graph, found) or unchecked
    if sampling.choose(graph, math.inf, settings.seed).cost > MOST_AT_ONCE:
        return None
    return _Judge(graph, arrays, settings, optimizer, tolerance)


def unsound(graph: Graph, found: Evidence) -> Verdict | None:
    """What is wrong with the results' shapes and finiteness, which takes no reference to see."""
    shapes = {"loss": (), **{f"update.{tensor.name}": tensor.shape for tensor in trained(graph)}}
    shapes |= {f"grad.{t.name}": t.shape for t in trained(graph) if f"grad.{t.name}" in found}
    problem = closeness.misshapen(found, shapes) or training.non_finite(found)
    return Verdict("reference", problem=problem) if problem else None


@dataclass(frozen=True)
class _Probe:
    direction: Arrays
    slope: float
    # Errors are relative to this.
    scale: float

    def error(self, shown: Arrays) -> float:
        return abs(_along(shown, self.direction) - self.slope) / self.scale


class _Judge:
    def __init__(
        self, graph: Graph, arrays: Arrays, settings: Settings, optimizer: Optimizer, tolerance: float | None
    ) -> None:
        self.graph, self.optimizer, self.seed, self.tolerance = graph, optimizer, settings.seed, tolerance
        self.arrays = {tensor.name: widened(arrays[tensor.name]) for tensor in graph.inputs}
        self.names = [tensor.name for tensor in trained(graph)]
        self.dtype = tolerances.coarsest(hazards.precision(graph, settings.tf32).values())
        self.kinked = hazards.computed_values_meet_kinks(graph)
        self.ordered = hazards.inputs_at_kinks(graph)
        self.allowed = tolerances.for_gradients(self.dtype, self.kinked, tolerance)
        # A loss that is a mean of signed values may be near zero by chance, so its terms give the size.
        wanted = [graph.outputs[0].name, graph.nodes[-1].inputs[0].name]
        self.loss, terms = evaluate(graph, self.arrays, wanted)
        self.size = max(float(np.abs(terms).mean()), abs(float(self.loss))) or 1.0
        # Reused from the first contender that passed, since any direction can test any gradient.
        self.probes: list[_Probe] = []

    def __call__(self, found: Evidence) -> Verdict:
        if flawed := unsound(self.graph, found):
            return flawed
        allowed = tolerances.VALUES[self.dtype] if self.tolerance is None else self.tolerance
        verdicts = [differences.compare("loss", found["loss"], self.loss, allowed, self.size)]
        stepped = all(f"grad.{name}" in found and f"steps.{name}" in found for name in self.names)
        followed = None
        if stepped:
            followed = training.follows(found, self.optimizer, self.dtype, self.kinked, self.tolerance)
            verdicts.append(followed)
            shown = {name: found[f"grad.{name}"] for name in self.names}
        elif not self.optimizer.epsilon:
            shown = {n: widened(found[f"update.{n}"]) / -self.optimizer.learning_rate for n in self.names}
        else:
            problem = (
                f"the backend exposes no gradients, so a step of {self.optimizer.name} cannot be checked; "
                "use optimizer=sgd"
            )
            return Verdict("reference", problem=problem)
        gradient = Verdict("reference")
        if not any(verdict.problem for verdict in verdicts):
            gradient = self._gradient(shown, from_update=not stepped)
        scope = training.step_scope("the reference", gradient, followed)
        return replace(closeness.worst([*verdicts, gradient]), against="reference", scope=scope)

    def _gradient(self, shown: Arrays, from_update: bool) -> Verdict:
        probes = (not from_update and self.probes) or self._probes(shown, self._norms(shown, from_update))
        errors = [probe.error(shown) for probe in probes]
        if not np.isfinite(errors).all():
            return Verdict(
                "reference",
                problem="the reference gives NaN or infinity near these weights, so the gradient cannot be "
                "checked; give the inputs a narrower `range`",
            )
        if max(errors) <= self.allowed:
            self.probes = self.probes if from_update else probes
            return Verdict("reference", max(errors), self.allowed)
        # The last probe runs along the gradient itself, so it measures the size.
        undecided, size = tolerances.UNDECIDED_GRADIENTS.get(self.dtype), errors[-1]
        if self.kinked and undecided and size <= self.allowed:
            more = self._random_probes(self._norms(shown, from_update), MORE_DIRECTIONS)
            error = rms(np.array([probe.error(shown) for probe in more]))
            if error <= self.allowed:
                return Verdict("reference", max(error, size), self.allowed)
            if error <= undecided:
                return Verdict("reference", size, self.allowed, scope=tolerances.undecided(error))
        name, given, expected = self._culprit(shown, probes[errors.index(max(errors))])
        problem = (
            f"the {'first update' if from_update else 'gradient'} is wrong, above all that of {name}: along "
            f"a test direction it gives the slope {given:.5g}, but finite differences of the reference give "
            f"{expected:.5g}"
        )
        return Verdict("reference", max(errors), self.allowed, problem=problem)

    def _norms(self, shown: Arrays, from_update: bool) -> dict[str, float]:
        """Each gradient's norm, or else the least at which rounding noise would stay within the tolerance."""
        sizes = {name: rms(gradient) for name, gradient in shown.items()}
        noise = tolerances.GRADIENTS[self.dtype] / self.allowed
        least = max(noise * max(sizes.values()), tolerances.SMALLEST_NORMAL[self.dtype] / 16)
        norms = {}
        for name, size in sizes.items():
            weight, root = rms(self.arrays[name]) or 1.0, math.sqrt(shown[name].size)
            rounding = from_update * training.ROUNDING[self.dtype] * weight / self.optimizer.learning_rate
            suggested = self.size / (weight * root)
            norms[name] = max(root * max(size, least, rounding / self.allowed), noise * VANISHING * suggested)
        return norms

    def _probes(self, shown: Arrays, norms: Mapping[str, float]) -> list[_Probe]:
        count = len(self.names)
        probes = list(self._random_probes(norms, RANDOM_DIRECTIONS))
        # A step along the gradient would break the ties of an input that meets a kink.
        own = {n: np.asarray(shown[n]) / norms[n] / norms[n] for n in self.names if n not in self.ordered}
        # Along its own direction a gradient's noise does not cancel: the squares of it add up.
        return [*probes, _Probe(own, self._slope(own), math.sqrt(count) + self.allowed * count)]

    def _random_probes(self, norms: Mapping[str, float], count: int) -> Iterator[_Probe]:
        streams = {n: gradients.directions(self.arrays[n], self.seed, n, n in self.ordered) for n in norms}
        for _ in range(count):
            direction = {n: next(streams[n]) / norms[n] for n in self.names}
            yield _Probe(direction, self._slope(direction), math.sqrt(len(self.names)))

    def _slope(self, direction: Arrays) -> float:
        step = RESOLUTION * self.size / self.allowed

        def loss(sign: int) -> float:
            moved = {name: self.arrays[name] + sign * step * widened(d) for name, d in direction.items()}
            return float(evaluate(self.graph, self.arrays | moved)[0])

        return (loss(1) - loss(-1)) / (2 * step)

    def _culprit(self, shown: Arrays, probe: _Probe) -> tuple[str, float, float]:
        """By bisection: the weight with most of a direction's error, its slope and the reference's."""
        part, slope = probe.direction, probe.slope
        while len(part) > 1:
            entries, middle = list(part.items()), len(part) // 2
            first, second = dict(entries[:middle]), dict(entries[middle:])
            first_slope = self._slope(first)
            halves = [(first, first_slope), (second, slope - first_slope)]
            part, slope = max(halves, key=lambda half: abs(_along(shown, half[0]) - half[1]))
        return next(iter(part)), _along(shown, part), slope


def _along(shown: Arrays, direction: Arrays) -> float:
    return sum(float(np.vdot(widened(shown[name]), widened(part))) for name, part in direction.items())
