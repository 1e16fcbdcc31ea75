"""The table of settings. Validation, ids, `--cfg`, the schema, completion and the manual come from it.

A case's id leaves out the settings that are at their default, so a default must never change. Workers import
this module, so it needs Python 3.8 and nothing else.
"""

from __future__ import annotations

import functools
import importlib
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Literal, Mapping, TypeVar

Group = TypeVar("Group")
POSITIVE = {"gt": 0}
BACKEND, KIND = ("backend",), ("kind",)


@dataclass(frozen=True)
class Setting:
    """What a row says besides the name, the type and the default."""

    help: str
    # Who must list it for a case to run with another value than the default: see `Kind.applied_settings`
    # and `Backend.applied_settings`. Empty where mlbench itself applies it.
    applied_by: tuple[str, ...] = (*BACKEND, *KIND)
    # It is part of the mathematics, so each value is a comparison of its own and not a contender.
    workload: bool = False
    # A benchmark that it does not change runs once, with the default: see `Kind.uses`.
    if_used: bool = False
    # Limits on a number, under pydantic's names: gt, ge, lt and le.
    bounds: Mapping[str, float] = field(default_factory=dict)
    # Other words for its values.
    spellings: Mapping[str, Any] = field(default_factory=dict)
    # Its values stay as they were typed: `tag=1.10` is not 1.1.
    verbatim: bool = False


def setting(default: Any, help: str, **row: Any) -> Any:
    """A dataclass field that is a row of the table. The keywords are the fields of `Setting`."""
    return field(default=default, metadata={"setting": Setting(help, **row)})


DTYPE_SPELLINGS = {
    **dict.fromkeys(("fp16", "f16", "half"), "float16"),
    **dict.fromkeys(("fp32", "f32", "single"), "float32"),
    **dict.fromkeys(("fp64", "f64", "double"), "float64"),
    "bf16": "bfloat16",
}
# Rows that mlbench applies by itself: names for a contender, and sizes or choices within a workload.
_name = functools.partial(setting, applied_by=(), verbatim=True)
_choice = functools.partial(setting, applied_by=(), workload=True, if_used=True)


@dataclass(frozen=True)
class Settings:
    """The settings of one case. A worker gets `compile` decided, and `threads` as a number."""

    backend: str = setting(
        MISSING,
        "`all` is those installed in this interpreter that can run the benchmark. If a setting stops them "
        "all, those that could otherwise run it are reported as `unsupported`.",
        applied_by=(),
    )
    compile: Literal["eager", "graph", "jit"] = setting(
        "eager",
        "`auto` is the first that `mlbench list backends` shows. `graph` is tf.function or to_static; "
        "`jit` is XLA or torch.compile.",
        spellings={"xla": "jit"},
    )
    dtype: Literal["float32", "float16", "bfloat16", "float64"] = setting(
        "float32", "Of the float inputs and weights.", spellings=DTYPE_SPELLINGS
    )
    tf32: bool = setting(False, "Lets a GPU multiply float32 values in TF32.", applied_by=BACKEND)
    device: str = setting(
        "cpu", "`cuda:N` picks a GPU. Hardware that is not there is `unavailable`.", applied_by=BACKEND
    )
    threads: int | None = setting(
        None,
        "`null` is every CPU that the process may use.",
        applied_by=BACKEND,
        bounds=POSITIVE,
        spellings={"all": None},
    )
    layout: Literal["native", "nchw", "nhwc"] = setting(
        "native",
        "How images are stored. They are converted before timing.",
        if_used=True,
        spellings={"channels_first": "nchw", "channels_last": "nhwc"},
    )
    # In a case this is the label, and `Case.interpreter` is the path.
    python: str | None = _name(None, "Another interpreter, as a path or `label:path`. `null` is this one.")
    # In a case these two are labels, and `Case.origin` says what they stand for.
    install: str | None = setting(
        None,
        "An environment to [build](versions.md#install): `numpy@2.2.6`, the range `numpy@2.0..2.4`, "
        "a pip requirement or a requirements file. `null` is this one.",
        applied_by=(),
    )
    rev: str | None = setting(
        None,
        "The [commit](versions.md#rev) of your code: `main`, or the range `v1.0..HEAD`. "
        "`.` is the working tree.",
        applied_by=(),
    )
    tag: str | None = _name(None, "`tag=a,b` measures the same thing twice.")
    variant: str | None = _name(None, "`null` is every variant. Benchmarks without variants run as usual.")
    view: bool = setting(
        False, "Lets an operator return a view where the framework would, instead of a copy.", if_used=True
    )
    onednn: bool | None = setting(
        None, "The oneDNN kernels of tf and torch. `null` leaves the framework's default.", applied_by=BACKEND
    )
    rnn_impl: Literal["unrolled", "loop", "fused"] | None = setting(
        None, "How a recurrence is run. `null` is the backend's best.", if_used=True
    )
    shards: int = setting(1, "Places consecutive parts of a graph on this many devices.", bounds=POSITIVE)
    batches_per_step: int = setting(1, "Batches per call from the host.", bounds=POSITIVE)
    cache: Literal["warm", "cold"] = setting("warm", "`cold` rotates the inputs past the last-level cache.")
    weights: Literal["inputs", "constant"] = setting(
        "inputs",
        "`constant` lets a compiler pack filters and matrices ahead, as in a saved model. "
        "It applies in `infer` and `eval`.",
        if_used=True,
    )
    env: dict[str, str] | None = setting(
        None,
        "Variables to set before the framework is imported. `env.NAME=1,2` sweeps one.",
        applied_by=(),
    )
    quantize: Literal["none", "int8", "int4"] = setting(
        "none", "Quantises a model with the runtime's own tool. Its [quality](quantization.md) is reported."
    )
    autocast: Literal["bfloat16", "float16"] | None = setting(
        None,
        "Mixed precision: the weights stay in float32, and the framework picks the operators that use this.",
        spellings={"bf16": "bfloat16", "fp16": "float16", "none": None},
    )
    compile_options: dict[str, Any] | None = setting(
        None, "For the backend's compiler, such as `{mode:max-autotune}` for torch."
    )
    attention: Literal["eager", "sdpa", "flex_attention", "flash_attention_2"] | None = setting(
        None, "The attention implementation of a language model on torch. `null` is transformers' choice."
    )
    # From `hydra.job.env_set`. Like the shell's own variables, these are no setting and have no part in ids.
    env_set: dict[str, str] | None = None
    # The values of the settings that plugins bring, by group: see `Backend.setting_groups`.
    groups: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, hash=False)

    mode: Literal["infer", "grad", "eval", "train"] = setting(
        "infer",
        "Outputs; outputs and gradients; forward and loss; a whole optimizer step.",
        workload=True,
        spellings={"inference": "infer", "training": "train"},
    )
    batch_size: int | None = _choice(None, "It must be set where a shape names it.", bounds=POSITIVE)
    num_samples: int | None = _choice(None, "The samples that `loop=keras` goes through.", bounds=POSITIVE)
    loop: Literal["step", "keras"] = setting(
        "step", "`keras` times `predict` or `fit`.", applied_by=KIND, workload=True
    )
    optimizer: Literal["sgd", "momentum", "adam", "adamw", "rmsprop", "adadelta"] = _choice(
        "sgd", "For training."
    )
    learning_rate: float | None = _choice(None, "`null` is the optimizer's usual one.", bounds=POSITIVE)
    seed: int = _choice(0, "Of inputs and weights.", if_used=False, bounds={"ge": 0, "lt": 2**32})
    phase: Literal["prefill", "decode"] | None = _choice(
        None, "Of a [language model](language-models.md). `null` is both."
    )

    def group(self, group: type[Group]) -> Group:
        """The values of one of the dataclasses in `Backend.setting_groups`."""
        return group(**self.groups.get(group.__name__.lower(), {}))

    @property
    def variables(self) -> dict[str, str]:
        """All the environment variables that were asked for."""
        return {**(self.env_set or {}), **(self.env or {})}

    @property
    def ipu(self) -> Any:
        """For plugins that were written before `group`."""
        return self.group(importlib.import_module("mlbench_popart.settings").Ipu)

    def to_json(self) -> dict[str, Any]:
        """As in a plan or a record, where each group stands under its own name."""
        data: dict[str, Any] = {}
        for name, value in vars(self).items():
            data.update(value if name == "groups" else {name: value})
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Settings:
        own = {each.name: data[each.name] for each in fields(cls) if each.name in data}
        groups = {name: value for name, value in data.items() if name not in own and isinstance(value, dict)}
        return cls(**{"groups": groups, **own})


@dataclass(frozen=True)
class Measure:
    """How long to time."""

    seconds: float = setting(1.0, "Timing per case, shared among its processes.", bounds=POSITIVE)
    processes: int | None = setting(
        None,
        "Fresh processes per case. Intervals are built across them. `null` is 5 or more: see "
        "[spending the budget](timing.md#spending-the-budget).",
        bounds=POSITIVE,
    )
    min_processes: int = setting(4, "With a precision, the fewest processes.", bounds=POSITIVE)
    max_processes: int = setting(
        20, "With a precision, the most. The range is widened to include `processes`.", bounds=POSITIVE
    )
    precision: float | None = setting(
        None,
        "The half-width of a ratio's interval that is good enough, such as `0.02`.",
        bounds={"gt": 0, "le": 1},
    )
    min_slices: int = setting(3, "The fewest slices per process, however slow the call.", bounds=POSITIVE)
    slice_seconds: float = setting(0.008, "The length of a slice, and of the shortest turn.", bounds=POSITIVE)
    warmup_seconds: float = setting(1.0, "How long warm-up waits for steady times.", bounds={"ge": 0})

    @property
    def planned_processes(self) -> int:
        """`processes`, or the fewest that `null` stands for."""
        return self.processes or 5


@dataclass(frozen=True)
class Options:
    """The settings that say how to run. Each has one value, and no part in any id."""

    only: list[str] | str | None = setting(
        None, "Globs of the benchmarks to run. One that matches nothing is an error.", verbatim=True
    )
    baseline: dict[str, Any] | str | None = setting(None, "The contender that ratios are taken to.")
    steps: int | None = setting(None, "Fixes the number of timed calls.", bounds=POSITIVE)
    timeout: float = setting(600, "Seconds per case, not counting time spent suspended.", bounds=POSITIVE)
    check: Literal["default", "strict"] = setting(
        "default", "`strict` makes a `mismatch` of a contender that is wrong only on harder inputs."
    )
    profile: bool = setting(False, "Adds an untimed pass under the framework's profiler.")
    latency: bool = setting(False, "Adds a pass that waits after every call, for p50, p90 and p99.")
    keep_exports: bool = setting(
        False, "Copies each exported or quantised model of an `ok` case into the archive's `exports/`."
    )
    rev_build: bool = setting(
        True, "Builds the package of each `rev` that declares one. `false` runs its files as they are."
    )
    out: str | None = setting(
        None,
        "The archive's folder. `null` is `hydra.sweep.dir` or `hydra.run.dir` if you set one, else a new "
        "folder under `outputs/`.",
        verbatim=True,
    )
    max_flops: float | None = setting(
        None,
        "Leaves out the workloads above it, and says how many. Those with no FLOP count stay.",
        bounds=POSITIVE,
    )
    max_cases: int = setting(100_000, "A sweep with more cases is refused.", bounds=POSITIVE)
    max_bytes: float = setting(
        256 * 2**30, "A case with more bytes of tensors is refused. The default is 256 GiB.", bounds=POSITIVE
    )
    measure: Measure = Measure()


# An experiment's own name wins over every setting but these. Never add to them: that would break the
# experiments that already have a name like the new setting.
RESERVED = (
    *("backend", "compile", "dtype", "tf32", "device", "threads", "layout", "python", "tag", "variant"),
    *("rnn_impl", "shards", "batches_per_step", "cache", "ipu"),
    *("mode", "batch_size", "num_samples", "loop", "optimizer", "seed"),
    *("measure", "steps", "timeout", "only", "profile", "baseline", "out"),
    *("view", "onednn", "max_flops", "max_cases", "max_bytes"),
)
VERBATIM = tuple(
    each.name
    for each in (*fields(Settings), *fields(Options))
    if each.metadata and each.metadata["setting"].verbatim
)
