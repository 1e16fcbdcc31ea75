"""The plan: plain, validated values that say exactly what will run. An archive stores it as JSON."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from mlbench.worker import Settings

DTYPE_SPELLINGS = {
    **dict.fromkeys(("fp16", "f16", "half"), "float16"),
    **dict.fromkeys(("fp32", "f32", "single"), "float32"),
    **dict.fromkeys(("fp64", "f64", "double"), "float64"),
    "bf16": "bfloat16",
}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Input(Frozen):
    shape: tuple[int, ...]
    # None follows the contender's `dtype`.
    dtype: str | None = None
    # Uniform in [low, high); without it, standard normal.
    range: tuple[float, float] | None = None


class Definition(Frozen):
    """One way of saying what to compute: a benchmark, or one of its variants, with names substituted."""

    kind: str
    # The value of the kind's key: an operator's name, a list of nodes, a function for each backend.
    target: Any
    inputs: dict[str, Input] = {}
    args: dict[str, Any] = {}
    # The further keys that this kind takes, such as `reference`.
    options: dict[str, Any] = {}
    tolerance: float | None = None

    def dtypes(self, settings: Settings) -> dict[str, str]:
        """Each input's, in order."""
        return {name: spec.dtype or settings.dtype for name, spec in self.inputs.items()}


class Measure(Frozen):
    """The `measure` config group."""

    # Timing per case, shared among `processes`.
    seconds: float = 1.0
    processes: int = 5
    # With a `precision`, it stops between these two numbers of processes, once that is reached.
    min_processes: int = 4
    max_processes: int = 20
    # The half-width of a ratio's interval, as a share of the ratio, that is good enough.
    precision: float | None = None
    # Each process times at least this many slices, however slow the call.
    min_slices: int = 3
    slice_seconds: float = 0.008
    # Warm-up gives up on steadiness after this long.
    warmup_seconds: float = 1.0


class Case(Frozen):
    id: str
    definition: Definition
    settings: Settings
    # The settings that tell the comparison's contenders apart, as asked for. It always has `backend`.
    contender: dict[str, Any]
    # The path of the interpreter that `settings.python` labels.
    interpreter: str | None = None


class Comparison(Frozen):
    workload: str
    experiment: str
    benchmark: str
    # The values of the experiment's own names, swept arguments and workload settings that it depends on.
    axes: dict[str, Any]
    cases: tuple[Case, ...]
    # The id of the case that ratios are taken to. None where that contender was excluded.
    baseline: str | None
    measure: Measure
    steps: int | None = None
    timeout: float = 600.0
    profile: bool = False
    # Of several variants, the first that has a reference. It judges them all, whichever are run.
    standard: Definition | None = None


class Plan(Frozen):
    overrides: tuple[str, ...]
    comparisons: tuple[Comparison, ...]

    @property
    def cases(self) -> list[Case]:
        return [case for comparison in self.comparisons for case in comparison.cases]
