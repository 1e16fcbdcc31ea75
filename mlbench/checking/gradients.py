"""Checking a gradient against central differences of the reference, which needs no backward pass."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mlbench.checking import tolerances
from mlbench.checking.arrays import rms
from mlbench.checking.closeness import non_finite
from mlbench.checking.verdict import Verdict
from mlbench.worker import values

Forward = Callable[[Mapping[str, np.ndarray]], Sequence[np.ndarray]]

DIRECTIONS = 4
# Relative to the input's RMS. It balances float64's rounding error against truncation error.
STEP = 1e-6
# Used where intermediate values reach a kink: with a shorter step, fewer of them cross it.
KINKED_STEP = 1e-8
# Half-periods of the sine in a `keep_order` direction: enough to look random, and far too few for a
# step to reorder two values.
WAVES = 1000
# A gradient this far below the size that inputs and outputs suggest is mathematically zero, like that of
# a bias before a batch norm. What a contender gives for it is rounding noise.
VANISHING = 1e-5
# Slopes are taken again with a step this many times as long, to see how precise they are.
SECOND_STEP = 2.7
# One direction shows that where the outputs have this many values.
MANY_TERMS = 64


@dataclass(frozen=True)
class Slopes:
    """The derivatives of sum(outputs * cotangents) along seeded directions of one input."""

    name: str
    directions: Sequence[np.ndarray]
    expected: np.ndarray
    # Errors are relative to this: about the gradient's norm.
    scale: float
    vanishes: bool
    kinked: bool
    # How far the slopes themselves may be off, as a share of `scale`; infinite if that was not measured.
    doubt: float = math.inf

    def judge(
        self, gradient: np.ndarray, dtype: str, tolerance: float | None = None, roughness: float = math.inf
    ) -> Verdict:
        """The contender's `roughness` tightens the tolerance for kinks, as far as the slopes are precise."""
        rough = roughness + 2 * self.doubt if self.kinked and not self.vanishes else 0.0
        allowed = tolerances.for_roughness(dtype, rough, tolerance)
        problem = non_finite(f"grad.{self.name}", gradient)
        if not problem and not np.isfinite(self.expected).all():
            problem = (
                f"the reference gives NaN or infinity near these values of {self.name}, so the gradient "
                "cannot be checked; give the inputs another `range`"
            )
        if problem:
            return Verdict("reference", tolerance=allowed, problem=problem)
        wide = np.asarray(gradient, np.float64)
        found = np.array([(wide * direction).sum() for direction in self.directions])
        # Subnormal values still have a few digits.
        underflow = tolerances.SMALLEST_NORMAL[dtype] / 16 * math.sqrt(gradient.size)
        error = rms(found - self.expected) / max(self.scale, underflow)
        if error > allowed:
            at = np.abs(found - self.expected).argmax()
            problem = (
                f"grad.{self.name} is off by {error:.2g} of its norm, where {allowed:.2g} is allowed: along "
                f"a random direction it gives the slope {found[at]:.7g}, but finite differences of the "
                f"reference give {self.expected[at]:.7g}"
            )
        return Verdict("reference", error if math.isfinite(error) else None, allowed, problem=problem)


def slopes(
    forward: Forward,
    arrays: Mapping[str, np.ndarray],
    name: str,
    cotangents: Mapping[int, np.ndarray],
    seed: int,
    *,
    kinked: bool = False,
    keep_order: bool = False,
    measure_doubt: bool = False,
    only: np.ndarray | None = None,
) -> Slopes:
    """Differentiate `forward`, which works in float64, by the input `name`.

    `cotangents` are by the number of the output. `kinked` says that computed values may meet a kink.
    `keep_order` is for an input whose own values meet one: see `directions`. `only` marks the values that
    move, if not all do. `measure_doubt` costs further evaluations.
    """
    x = np.asarray(arrays[name], np.float64)
    size = rms(x) or 1.0
    step = (KINKED_STEP if kinked else STEP) * size
    drawn = list(itertools.islice(directions(x, seed, name, keep_order), DIRECTIONS))
    drawn = drawn if only is None else [direction * only for direction in drawn]
    expected, squares = np.zeros(DIRECTIONS), 0.0
    sizes: dict[int, float] = {}

    def terms(direction: np.ndarray, step: float) -> list[np.ndarray]:
        move = step * direction.astype(np.float64)
        ahead, behind = forward({**arrays, name: x + move}), forward({**arrays, name: x - move})
        sizes.update((index, rms(ahead[index])) for index in cotangents.keys() - sizes.keys())
        # An infinity that stays, as in a mask, has no slope.
        with np.errstate(invalid="ignore"):
            moves = {i: np.where(ahead[i] == behind[i], 0.0, ahead[i] - behind[i]) for i in cotangents}
        return [moves[index] * cotangent / (2 * step) for index, cotangent in cotangents.items()]

    few = sum(cotangent.size for cotangent in cotangents.values()) < MANY_TERMS
    doubts = []
    for number, direction in enumerate(drawn):
        first = terms(direction, step)
        expected[number] = sum(part.sum() for part in first)
        squares += sum(np.square(part).sum() for part in first) / DIRECTIONS
        if measure_doubt and (few or not number):
            second = terms(direction, SECOND_STEP * step)
            doubts.append(sum(np.square(a - b).sum() for a, b in zip(first, second, strict=True)))

    # The gradient's expected norm over random cotangents, which chance cancellation does not reduce.
    typical = math.sqrt(squares)
    suggested = math.hypot(
        *(rms(c) * math.sqrt(c.size) * min(1.0, sizes[index] / size) for index, c in cotangents.items())
    )
    vanishes = typical < VANISHING * suggested
    # Small slopes lower the scale, down to a floor, so that a doubled gradient still fails.
    floor = typical / (16 if kinked else 4)
    scale = suggested if vanishes else max(min(typical, 2 * rms(expected)), floor)
    doubt = math.sqrt(np.mean(doubts)) / scale if doubts and scale and np.isfinite(doubts).all() else math.inf
    return Slopes(name, drawn, expected, scale, vanishes, kinked, doubt)


def directions(x: np.ndarray, seed: int, name: str, keep_order: bool) -> Iterator[np.ndarray]:
    """Endless directions whose entries have a mean square of about 1.

    With `keep_order`, a direction is a smooth, odd function of the input's values. A step along it preserves
    zeros, ties and order, so every valid subgradient at a kink gives the same slope.
    """
    for number in itertools.count():
        key = f"direction.{number}.{name}"
        if keep_order:
            rate = values.generator(seed, key).uniform(1, 2) * WAVES * math.pi / (np.abs(x).max() or 1.0)
            yield (math.sqrt(2) * np.sin(rate * x)).astype(np.float32)
        else:
            yield values.draw(seed, key, x.shape, "float32")
