"""Holding training evidence against the optimizer's formulas, and against a peer's.

A step is checked in two halves: the gradient, and the update that this gradient should give. Updates cannot
be compared directly: Adam's first ones are the gradient's signs, which rounding decides where it is tiny.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mlbench.checking import closeness, tolerances
from mlbench.checking.verdict import Evidence, Verdict
from mlbench.worker.optimizers import Optimizer

# The most that storing a weight moves it, as a share of its size: one unit in the last place.
ROUNDING = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
# The gradient that a step applies and the one that is shown may come from two compiled programs. Where these
# put a value on different sides of a kink, a few values of the gradient differ a lot. This share must agree.
KINKED_SHARE = 0.9
# What `mlbench.worker.parts.training.evidence` gives for the formulas. Correct peers drift apart in it.
OWN = ("steps.", "losses", "looped", "epsilon_outside")


def updates(optimizer: Optimizer, gradients: np.ndarray, epsilon_outside: bool = False) -> np.ndarray:
    """What each step adds to the weights, given the gradient of each step along the first axis."""
    o, moves = optimizer, []
    mean = square = moved = np.zeros(gradients.shape[1:])
    for count, g in enumerate(np.asarray(gradients, np.float64), 1):
        square = o.decay * square + (1 - o.decay) * g**2
        if o.name == "adam":
            mean = o.momentum * mean + (1 - o.momentum) * g
            move = mean / (1 - o.momentum**count) / (np.sqrt(square / (1 - o.decay**count)) + o.epsilon)
        elif o.name == "rmsprop":
            move = g / (np.sqrt(square) + o.epsilon if epsilon_outside else np.sqrt(square + o.epsilon))
        elif o.name == "adadelta":
            move = g * np.sqrt((moved + o.epsilon) / (square + o.epsilon))
            moved = o.decay * moved + (1 - o.decay) * move**2
        else:
            move = mean = o.momentum * mean + g
        moves.append(-o.learning_rate * move)
    return np.stack(moves)


def non_finite(found: Evidence) -> str | None:
    """Where training met a NaN or an infinity, if it did."""
    flaws = {name: closeness.non_finite(name, array) for name, array in found.items()}
    first = next((flaw for name, flaw in flaws.items() if flaw and not name.startswith(OWN)), None)
    later = next(filter(None, flaws.values()), None)
    hint = "; if training diverges, give the inputs a narrower range or use optimizer=adam"
    return first or (later and f"after the first step, {later}{hint}")


def follows(
    found: Evidence, optimizer: Optimizer, dtype: str, kinked: bool = True, tolerance: float | None = None
) -> Verdict:
    """Whether each step's update is what the optimizer makes of the contender's own gradients."""
    problem = non_finite(found)
    if problem:
        return Verdict("reference", problem=problem)
    steps = {
        key.partition(".")[2]: np.asarray(array, np.float64)
        for key, array in found.items()
        if key.startswith("steps.")
    }
    if not steps:
        return Verdict("none", scope="it showed no steps of its optimizer")
    allowed = max((tolerances.KINKED_GRADIENTS if kinked else tolerances.GRADIENTS)[dtype], tolerance or 0.0)
    # A gradient that vanishes, like that of a bias before a batch norm, is rounding noise of this size.
    noise = tolerances.VALUES[dtype] * np.max([_rms(sample[1]) for sample in steps.values()], axis=0)
    outside = bool(found.get("epsilon_outside", False))
    seen = False

    def verdicts() -> Iterator[Verdict]:
        nonlocal seen
        for name, (weights, gradients, given) in steps.items():
            expected = updates(optimizer, gradients, outside)
            doubt = np.maximum(allowed * _rms(gradients), noise)
            margin = allowed * np.abs(expected) + _spread(optimizer, gradients, doubt, outside)
            stored = np.maximum(np.abs(weights) + np.abs(expected), tolerances.SMALLEST_NORMAL[dtype])
            margin += ROUNDING[dtype] * stored
            seen |= bool((np.abs(expected) > margin).any())
            for step in range(len(given)):
                what = f"step {step + 1} of {optimizer.name} moves a value of {name}"
                yield _one_step(what, given[step], expected[step], margin[step], allowed, kinked)

    verdict = closeness.worst([*verdicts(), *_looped(found, dtype)])
    if verdict.problem or seen:
        return verdict
    return Verdict("none", scope=f"its updates are lost in the rounding of {dtype} weights")


def _looped(found: Evidence, dtype: str) -> Iterator[Verdict]:
    """A device loop must pass through the losses that single steps do."""
    if "looped" in found:
        looped = found["looped"][: len(found["losses"])]
        single = np.asarray(found["losses"][: len(looped)], np.float64)
        allowed = tolerances.VALUES[dtype]
        scale = np.ptp(single) * tolerances.KINKED_GRADIENTS[dtype] / allowed
        verdict = closeness.compare("the loop's losses", looped, single, allowed, scale)
        problem = f"the loop's first losses are {looped}, but those of single steps {single}"
        yield replace(verdict, problem=verdict.problem and problem)


def _rms(steps: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(steps).mean(axis=1))


def _spread(optimizer: Optimizer, gradients: np.ndarray, doubt: np.ndarray, outside: bool) -> np.ndarray:
    """How far each update moves if the gradients of each step are off by its `doubt`."""
    expected, total = updates(optimizer, gradients, outside), np.zeros(gradients.shape)
    for shift in np.diag(doubt)[:, :, None]:
        up, down = (updates(optimizer, gradients + sign * shift, outside) for sign in (1, -1))
        total += np.maximum(np.abs(up - expected), np.abs(down - expected))
    return total


def _one_step(
    what: str, given: np.ndarray, expected: np.ndarray, margin: np.ndarray, allowed: float, kinked: bool
) -> Verdict:
    # The rows of a table that were not looked up stay as they are, and would outvote the others.
    moving = np.flatnonzero((given != 0) | (expected != 0))
    if not moving.size:
        return Verdict("reference", 0.0, allowed)
    errors = allowed * np.abs(given - expected)[moving] / margin[moving]
    rank = math.ceil(moving.size * (KINKED_SHARE if kinked else 1)) - 1
    at = np.argpartition(errors, rank)[rank]
    verdict = Verdict("reference", float(errors[at]), allowed)
    if errors[at] <= allowed:
        return verdict
    problem = (
        f"{what} by {given[moving[at]]:.5g}, but its gradients call for {expected[moving[at]]:.5g}; "
        f"{np.count_nonzero(errors > allowed)} of {given.size} sampled values are off"
    )
    return replace(verdict, problem=problem)


def agree(
    found: Evidence,
    expected: Evidence,
    optimizer: Optimizer,
    dtypes: Iterable[str],
    tolerance: float | None = None,
) -> Verdict:
    """Hold one contender's loss and gradients against a peer's, and the updates of each against the formulas.

    Where one of them shows no gradients, their first updates are compared instead.
    """
    dtype = tolerances.coarsest(dtypes)
    own = [follows(side, optimizer, dtype, tolerance=tolerance) for side in (found, expected)]
    for verdict, whose in zip(own, ("", "its peer is wrong: "), strict=True):
        if verdict.problem:
            return replace(verdict, against="peers", problem=whose + verdict.problem)
    stepped = all(any(key.startswith("steps.") for key in side) for side in (found, expected))
    left_out = (*OWN, "update." if stepped else "grad.")
    mine, theirs = (
        {k: v for k, v in side.items() if not k.startswith(left_out)} for side in (found, expected)
    )
    verdict = closeness.between_peers(mine, theirs, [dtype], tolerance)
    if verdict.problem or verdict.against == "none":
        return verdict
    scope = step_scope("peers", verdict, own[0] if stepped else None)
    return replace(closeness.worst([verdict, *own]), against="peers", scope=scope)


def step_scope(against: str, gradients: Verdict, followed: Verdict | None) -> str:
    """How far the check of a step went. `followed` is from `follows`, if the contender showed its steps."""
    if gradients.scope:
        first = f"loss against {against}; {gradients.scope}"
    else:
        first = f"loss and gradients against {against}" if followed else "loss and first update"
    return f"{first}; {updates_scope(followed)}" if followed else first


def updates_scope(verdict: Verdict) -> str:
    """What a verdict of `follows` adds to a scope."""
    return verdict.scope or "updates against the optimizer's formulas"
