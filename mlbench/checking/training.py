"""Checking training evidence against the optimizer's formulas, and against a peer's.

A step is checked in two halves: the gradient, and the update that this gradient should give. Updates cannot
be compared directly: Adam's first ones are the gradient's signs, which rounding decides where it is tiny.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mlbench.checking import closeness, differences, tolerances
from mlbench.checking.verdict import Evidence, Verdict
from mlbench.worker import Optimizer

# The most that storing a weight moves it, as a share of its size: one unit in the last place.
ROUNDING = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
# The gradient that a step applies and the one that is shown may come from two compiled programs. Where these
# put a value on different sides of a kink, a few values of the gradient differ a lot. This share must agree.
KINKED_SHARE = 0.9
# How closely a step follows its formula, where the gradient is not in doubt. Hyperparameters are often
# float32 whatever the weights are, which puts 1 - beta2 off by 1.3e-5.
ARITHMETIC = 1e-4
FORMULAS = "updates checked against the optimizer's formulas"
# Evidence from `mlbench.worker.parts.training` that only the formulas check: correct peers diverge in it.
OWN = ("steps.", "losses", "looped", "epsilon_outside")


def updates(optimizer: Optimizer, gradients: np.ndarray, epsilon_outside: bool = False) -> np.ndarray:
    """What each step adds to the weights besides `decays`, given its gradient along the first axis."""
    o, moves = optimizer, []
    mean = square = moved = np.zeros(gradients.shape[1:])
    for count, g in enumerate(np.asarray(gradients, np.float64), 1):
        square = o.decay * square + (1 - o.decay) * g**2
        if o.name in ("adam", "adamw"):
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


def decays(optimizer: Optimizer, weights: np.ndarray) -> np.ndarray:
    """What decoupled weight decay adds to the weights that a step starts from."""
    return -optimizer.learning_rate * optimizer.weight_decay * weights


def non_finite(found: Evidence) -> str | None:
    """Where training met a NaN or an infinity, if it did."""
    if first := closeness.first_non_finite({k: v for k, v in found.items() if not k.startswith(OWN)}):
        return first
    later = closeness.first_non_finite({k: v for k, v in found.items() if k.startswith(OWN)})
    hint = "; if training diverges, lower learning_rate, narrow the inputs' range or use optimizer=adam"
    return later and f"after the first step, {later}{hint}"


def follows(
    found: Evidence, optimizer: Optimizer, dtype: str, kinked: bool = True, tolerance: float | None = None
) -> Verdict:
    """Whether each step's update matches the optimizer's formula on the contender's own gradients."""
    if problem := non_finite(found):
        return Verdict("reference", problem=problem)
    steps = {
        key.partition(".")[2]: np.asarray(array, np.float64)
        for key, array in found.items()
        if key.startswith("steps.")
    }
    if not steps:
        return Verdict(
            "none",
            scope="updates not checked: the backend does not expose its optimizer's steps",
        )
    allowed = tolerances.for_gradients(dtype, kinked, tolerance)
    # A gradient that vanishes, like that of a bias before a batch norm, is rounding noise of this size.
    noise = tolerances.VALUES[dtype] * np.max([_rms(sample[1]) for sample in steps.values()], axis=0)
    update = functools.partial(updates, optimizer, epsilon_outside=bool(found.get("epsilon_outside")))
    verdicts, seen, decay_seen = [], False, False
    for name, (weights, gradients, given) in steps.items():
        expected = update(gradients)
        # How far each update moves if the gradients of one step are off by their tolerance, over all steps.
        spread = np.zeros(gradients.shape)
        for shift in np.diag(np.maximum(allowed * _rms(gradients), noise))[:, :, None]:
            up, down = update(gradients + shift), update(gradients - shift)
            spread += np.maximum(np.abs(up - expected), np.abs(down - expected))
        stored = np.maximum(np.abs(weights) + np.abs(expected), tolerances.SMALLEST_NORMAL[dtype])
        # Weight decay may store the weight once more.
        rounding = (2 if optimizer.weight_decay else 1) * ROUNDING[dtype] * stored
        margin = allowed * np.abs(expected) + spread + rounding
        seen |= bool((np.abs(expected) > margin).any())
        decay = decays(optimizer, weights)
        # The rows of a table that were not looked up only decay, and would outvote the others.
        moving = (expected != 0) | (np.abs(given - decay) > (rounding if optimizer.weight_decay else 0))
        # The decay is far smaller than `margin`. It shows in values whose update hardly depends on the
        # gradient's error, as most of Adam's first ones do: they are the rate times a sign.
        narrow = ARITHMETIC * np.abs(expected) + spread + rounding
        telling = np.abs(decay) > 2 * narrow
        decay_seen |= bool(telling.any())
        checks = (("gradients", moving, margin), ("weight decay and gradients", telling, narrow))
        for step, (cause, where, within) in itertools.product(range(len(given)), checks):
            what = f"step {step + 1} of {optimizer.name} moves a value of {name}"
            rows = np.stack([given[step], expected[step] + decay[step], within[step]])[:, where[step]]
            verdicts.append(_one_step(what, cause, rows, allowed, kinked))

    verdict = closeness.worst([*verdicts, *_looped(found, dtype)])
    if verdict.problem:
        return verdict
    if not seen:
        return Verdict(
            "none",
            scope=f"updates not checked, being lost in the rounding of {dtype} weights; raise learning_rate",
        )
    if optimizer.weight_decay and not decay_seen:
        return replace(verdict, scope=f"{FORMULAS}, but its weight decay is too small to see in {dtype}")
    return verdict


def _looped(found: Evidence, dtype: str) -> Iterator[Verdict]:
    """A device loop must give the same losses as single steps."""
    if "looped" in found:
        looped = found["looped"][: len(found["losses"])]
        single = np.asarray(found["losses"][: len(looped)], np.float64)
        allowed = tolerances.VALUES[dtype]
        scale = np.ptp(single) * tolerances.KINKED_GRADIENTS[dtype] / allowed
        verdict = differences.compare("the loop's losses", looped, single, allowed, scale)
        problem = (
            f"with batches_per_step, the loop's first losses are {looped}, but single steps give {single}"
        )
        yield replace(verdict, problem=verdict.problem and problem)


def _rms(steps: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(steps).mean(axis=1))


def _one_step(what: str, cause: str, rows: np.ndarray, allowed: float, kinked: bool) -> Verdict:
    given, expected, margin = rows
    if not given.size:
        return Verdict("reference", 0.0, allowed)
    errors = allowed * np.abs(given - expected) / margin
    rank = math.ceil(given.size * (KINKED_SHARE if kinked else 1)) - 1
    at = np.argpartition(errors, rank)[rank]
    verdict = Verdict("reference", float(errors[at]), allowed)
    if errors[at] <= allowed:
        return verdict
    problem = (
        f"{what} by {given[at]:.6g}, but its {cause} call for {expected[at]:.6g}; "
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
    """Compare a contender's loss and gradients with a peer's, and the updates of each with the formulas.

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
        first = f"compared the loss against {against}; {gradients.scope}"
    else:
        first = (
            f"compared the loss and gradients against {against}"
            if followed
            else "compared the loss and first update"
        )
    return f"{first}; {updates_scope(followed)}" if followed else first


def updates_scope(verdict: Verdict) -> str:
    """What a verdict of `follows` adds to a scope."""
    return verdict.scope or FORMULAS
