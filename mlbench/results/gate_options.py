"""The gate's options, as the command line and Python take them. It imports nothing slow, for `--help`."""

import math

from mlbench.errors import ConfigError

METRICS = ("time", "memory", "p99")


def metrics(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in METRICS:
            raise ConfigError(f"{name!r} is not a metric. Choose from {', '.join(METRICS)}.")
    return names


def threshold(text: str) -> float:
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = math.nan
    # A bare 5 would be 500%, which switches the gate off.
    if not 0 <= share < (math.inf if text.endswith("%") else 1):
        raise ConfigError(f"{text!r} is not a threshold. Write it as 5% or 0.05.")
    return share
