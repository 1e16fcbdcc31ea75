"""How often steps are marked on simulated lines, for the table in docs/reference/reports.md.

python -m tests.reporting.rates
"""

import math

import numpy as np

from mlbench.results import steps

POINTS = np.arange(64)
STEP = math.log(1.15)
LINES = 1000


def jumps(logs):
    return list(steps.find(logs, np.full(5, 1 / 5), 4))


def marks(rng, levels, noise=0.05):
    """The places marked on one line of 5 processes a point, on a machine that drifts by far more."""
    logs = levels[:, None] + rng.normal(0, noise, (len(levels), 5)) + rng.normal(0, 0.3, 5)
    return [jump.at for jump in jumps(logs)]


def step(rng, factor, points=64):
    return math.log(factor) * (np.arange(points) >= rng.integers(1, points))


def ramp(gaps):
    return math.log(1.2) * np.clip((POINTS - 20) / gaps, 0, 1)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for name, make in {
        "level": lambda: 0 * POINTS,
        "30% over the whole range": lambda: math.log(1.3) * POINTS / 63,
        **{f"20% over {gaps} points": lambda gaps=gaps: ramp(gaps) for gaps in (20, 10, 5)},
        **{f"a step of {size}%": lambda size=size: step(rng, 1 + size / 100) for size in (15, 10)},
        "a step of 15% among 6 points": lambda: step(rng, 1.15, 6),
        "a step of 15%, undone": lambda: STEP * ((POINTS >= 20) & (POINTS < 40)),
        **{
            f"one point {size}% up": lambda size=size: math.log1p(size / 100) * (POINTS == 30)
            for size in (30, 15)
        },
    }.items():
        right = wrong = 0
        for levels in (make() for _ in range(LINES)):
            true = set(np.flatnonzero(abs(np.diff(levels)) > steps.SMALLEST) + 1)
            found = set(marks(rng, levels))
            right, wrong = right + (found == true), wrong + bool(found - true)
        print(f"{name:30} exactly right {right / LINES:6.1%}   a mark elsewhere {wrong / LINES:6.1%}")
