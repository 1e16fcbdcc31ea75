"""How near a lossy contender comes to the exact results, and whether that is within its budget."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlbench.checking import closeness
from mlbench.checking.arrays import pieces
from mlbench.checking.verdict import Evidence, Verdict
from mlbench.core.plan import Budget
from mlbench.worker import Failure

# A floor against a broken conversion, and no proof of accuracy.
COSINE = 0.95
# A cosine sees neither a scale nor an offset, so it also bounds the relative error: to this many times
# what that cosine alone would give, but no less than the default does where there is a cosine.
PER_COSINE = 1.5
# The cosine of fewer values says next to nothing: that of two is 1 or -1.
FEWEST = 8
# Exact results that differ by this share are not the same, even for a lossy contender.
DISTINCT = 0.01
# Larger values are the fill of a mask, and would drown the others.
FILL = 1e8
LOGITS_AT_ONCE = 1 << 20
# Whether each figure must be at least its limit, or else at most.
AT_LEAST = {"cosine": True, "relative_error": False, "top1": True, "kl": False, "metric": True}

Figures = dict[str, float]


def judge(
    found: Evidence,
    expected: Evidence,
    names: Sequence[str],
    budget: Budget,
    metric: float | None = None,
) -> Verdict:
    """`names` are those of the outputs, and `metric` is the value of the user's own measure."""
    found, expected = results(found), results(expected)
    shapes = {name: array.shape for name, array in expected.items()}
    if problem := closeness.misshapen(found, shapes) or _other_fills(found, expected):
        return Verdict("peers", problem=problem)
    of_logits = budget.model_dump(include={"top1", "kl"}, exclude_none=True)
    each = _by_output(found, expected, names, wants_logits=bool(of_logits))
    limits = _limits(budget, all("cosine" in own for own in each.values() if "relative_error" in own))
    figures = _worst(each) | ({} if metric is None else {"metric": metric})
    if not figures:
        return Verdict("none", scope="not checked: its results are empty")
    if key := next((each for each in of_logits if each not in figures), None):
        raise Failure(
            f"`quality` limits {key}, but no output holds logits of several classes; remove {key} from "
            "`quality`"
        )
    written = budget.model_dump(exclude_none=True) | {key: limits[key] for key in limits.keys() & {"cosine"}}
    verdict = Verdict("peers", quality={**figures, "budget": written})
    if "cosine" in limits and "cosine" in figures:
        verdict = replace(verdict, error=1 - figures["cosine"], tolerance=1 - limits["cosine"])
    elif budget.of_language_model and "kl" in limits:
        verdict = replace(verdict, error=figures["kl"], tolerance=limits["kl"])
    if "cosine" in limits and "relative_error" not in figures:
        # Its outputs are all labels.
        limits.setdefault("top1", limits["cosine"])
    missed = [
        key for key in AT_LEAST if key in limits and key in figures and not _within(key, figures, limits)
    ]
    if not missed:
        return replace(verdict, problem=_ignores_rows(found, expected))
    key = missed[0]
    where = next((f" in {name}" for name, own in each.items() if own.get(key) == figures[key]), "")
    problem = describe_miss(budget, key, figures[key], limits[key], where)
    return replace(verdict, problem=problem + accepting(figures, budget, missed))


def describe_miss(budget: Budget, key: str, figure: float, limit: float, where: str = "") -> str:
    return (
        f"its {budget.metric if key == 'metric' else key} is {figure:.4g}{where}, but the quality budget is "
        f"{'at least' if AT_LEAST[key] else 'at most'} {limit:.4g}"
    )


def beside(
    verdict: Verdict, found: Evidence, expected: Evidence, names: Sequence[str], where: str = ""
) -> Verdict:
    """An exact check's verdict with the figures of quality, and if it failed, the line that accepts them."""
    lenient = judge(found, expected, names, Budget())
    if not lenient.quality:
        return verdict
    figures = {key: value for key, value in lenient.quality.items() if key != "budget"}
    missed = ["cosine", *(["relative_error"] if lenient.problem or "cosine" not in figures else [])]
    problem = verdict.problem and verdict.problem + accepting(figures, Budget(), missed, where)
    return replace(verdict, quality=figures, problem=problem)


def accepting(figures: Figures, budget: Budget, missed: Sequence[str], where: str = "") -> str:
    """The sentence with the YAML under which these figures would pass."""
    line: dict[str, Any] = budget.model_dump(exclude_none=True)
    for key in filter(figures.__contains__, missed):
        value = figures[key]
        if not math.isfinite(value) or (key == "cosine" and value <= 0):
            return ""
        gap = 1 - value if key == "cosine" else abs(value)
        digits = min(6, max(2, 1 - math.floor(math.log10(gap or 1)) - (key == "cosine")))
        rounding = math.floor if AT_LEAST[key] else math.ceil
        line["at_least" if key == "metric" else key] = rounding(value * 10**digits) / 10**digits
    pairs = ", ".join(
        f'{key}: "{value}"' if key == "metric" else f"{key}: {value:g}" for key, value in line.items()
    )
    return f". To accept that, write `quality: {{{pairs}}}`{where}"


def results(evidence: Evidence) -> Evidence:
    return {
        name: array
        for name, array in evidence.items()
        if name.startswith(("out.", "grad.")) or name == "loss"
    }


def _limits(budget: Budget, has_cosine: bool) -> Figures:
    """The user's own measure takes the place of the default."""
    written = budget.model_dump(exclude_none=True, exclude={"metric"})
    limits = {"metric" if key == "at_least" else key: value for key, value in written.items()}
    if not (budget.metric or budget.of_language_model):
        limits.setdefault("cosine", COSINE)
    if "cosine" in limits:
        cosine = min(limits["cosine"], COSINE) if has_cosine else limits["cosine"]
        limits.setdefault("relative_error", PER_COSINE * math.sqrt(2 * (1 - cosine)))
    return limits


def _ignores_rows(found: Evidence, expected: Evidence) -> str | None:
    """A classifier's biases alone can be within a budget."""
    for name, right in expected.items():
        is_batch = right.dtype.kind == "f" and right.ndim > 1 and len(right) > 1 and right[0].size >= FEWEST
        is_constant = is_batch and all(np.array_equal(row, found[name][0]) for row in found[name])
        if is_constant and _distance(np.roll(right, 1, 0), right).get("relative_error", 0) > DISTINCT:
            return (
                f"every row of {name} is the same, but the rows of the full-precision result differ, so it "
                "seems to ignore its input"
            )
    return None


def _within(key: str, figures: Figures, limits: Figures) -> bool:
    return figures[key] >= limits[key] if AT_LEAST[key] else figures[key] <= limits[key]


def _worst(each: dict[str, Figures]) -> Figures:
    given = {key: [own[key] for own in each.values() if key in own] for key in AT_LEAST}
    return {key: (min if AT_LEAST[key] else max)(values) for key, values in given.items() if values}


def _by_output(
    found: Evidence, expected: Evidence, names: Sequence[str], wants_logits: bool
) -> dict[str, Figures]:
    known = {f"out.{index}": name for index, name in enumerate(names) if name}
    logits = [key for key, name in known.items() if "logits" in name] or ["out.0"] * wants_logits
    each = {}
    for key, right in expected.items():
        if not right.size:
            continue
        if right.dtype.kind != "f":
            figures = {"top1": float(np.mean(found[key] == right))}
        else:
            figures = _distance(found[key], right)
            # A segmentation has its classes where an image has its channels.
            classes = 1 if right.ndim > 3 else -1
            if key in logits and right.ndim and right.shape[classes] > 1:
                figures |= _of_logits(*(np.moveaxis(array, classes, -1) for array in (found[key], right)))
        each[known.get(key, key)] = figures
    return each


def _other_fills(found: Evidence, expected: Evidence) -> str | None:
    for name, right in expected.items():
        for mine, theirs in pieces(found[name], right):
            filled = np.abs(theirs) >= FILL
            kept = np.where(
                filled, np.sign(theirs) * mine >= FILL / 2, np.isfinite(mine) & np.isfinite(theirs)
            )
            if not kept.all():
                return (
                    f"{name} has {mine[kept.argmin()]:g} where the full-precision result has "
                    f"{theirs[kept.argmin()]:g}"
                )
    return None


def _ordinary(found: np.ndarray, expected: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    # An output of nothing but huge values is no mask.
    is_masked = any((np.abs(piece) < FILL).any() for piece in pieces(expected))
    for mine, theirs in pieces(found, expected):
        kept = np.abs(theirs) < FILL if is_masked else np.isfinite(theirs)
        yield mine[kept], theirs[kept]


def _distance(found: np.ndarray, expected: np.ndarray) -> Figures:
    """Values are centred, since logits share a large mean with which a constant would score well."""
    count, *sums = np.sum([(len(a), a.sum(), b.sum()) for a, b in _ordinary(found, expected)], axis=0)
    if not count:
        return {}
    mine, theirs = (total / count for total in sums)
    own, right, product, apart = np.sum(
        [
            (
                np.square(a - mine).sum(),
                np.square(b - theirs).sum(),
                (a - mine) @ (b - theirs),
                np.square(a - b).sum(),
            )
            for a, b in _ordinary(found, expected)
        ],
        axis=0,
    ).tolist()
    size = count * theirs**2 + right
    if count < FEWEST or right <= 1e-24 * size:
        return {"relative_error": math.sqrt(apart / (size or count))}
    cosine = min(1.0, product / math.sqrt(own * right)) if own else 0.0
    return {"cosine": cosine, "relative_error": math.sqrt(apart / right)}


def _of_logits(found: np.ndarray, expected: np.ndarray) -> Figures:
    from scipy.special import log_softmax

    found, expected = (each.reshape(-1, each.shape[-1]) for each in (found, expected))
    count, divergence, agreeing = max(1, LOGITS_AT_ONCE // found.shape[1]), 0.0, 0
    for start in range(0, len(found), count):
        mine, theirs = (
            log_softmax(np.clip(each[start : start + count], -FILL, FILL, dtype=np.float64), -1)
            for each in (found, expected)
        )
        divergence += float((np.exp(theirs) * (theirs - mine)).sum())
        agreeing += int((mine.argmax(-1) == theirs.argmax(-1)).sum())
    return {"top1": agreeing / len(found), "kl": max(0.0, divergence / len(found))}
