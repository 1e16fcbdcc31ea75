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
        "The framework or runtime. `all` is every installed one that can run the benchmark. If another "
        "setting rules them all out, their cases are reported as `unsupported`.",
        applied_by=(),
    )
    compile: Literal["eager", "graph", "jit"] = setting(
        "eager",
        "`graph` is tf.function or Paddle's to_static, and `jit` is a compiler such as XLA or torch.compile. "
        "`auto` is the backend's usual way: the first that `mlbench list backends` shows for it.",
        spellings={"xla": "jit"},
    )
    dtype: Literal["float32", "float16", "bfloat16", "float64"] = setting(
        "float32", "The type of the float inputs and weights.", spellings=DTYPE_SPELLINGS
    )
    tf32: bool = setting(False, "Lets a GPU multiply float32 values in TF32.", applied_by=BACKEND)
    device: str = setting(
        "cpu",
        "Where it runs. `cuda:N` picks a GPU. Without that hardware, the case is `unavailable`.",
        applied_by=BACKEND,
    )
    threads: int | None = setting(
        None,
        "The framework's CPU threads. `null` is one for each CPU that mlbench may use.",
        applied_by=BACKEND,
        bounds=POSITIVE,
        spellings={"all": None},
    )
    layout: Literal["native", "nchw", "nhwc"] = setting(
        "native",
        "The order of an image's axes in memory. `native` is the backend's own. Conversion is not timed.",
        if_used=True,
        spellings={"channels_first": "nchw", "channels_last": "nhwc"},
    )
    # In a case this is the label, and `Case.interpreter` is the path.
    python: str | None = _name(
        None, "Another Python to run in, as a path or `label:path`. `null` is mlbench's own."
    )
    # In a case these two are labels, and `Case.origin` says what they stand for.
    install: str | None = setting(
        None,
        "Packages to [install in a new environment](versions.md#install): `numpy@2.2.6`, the range "
        "`numpy@2.0..2.4`, a pip requirement or a requirements file. `null` is mlbench's own environment.",
        applied_by=(),
    )
    rev: str | None = setting(
        None,
        "The [commit](versions.md#rev) of your code: `main`, or the range `v1.0..HEAD`. "
        "`.` is the working tree.",
        applied_by=(),
    )
    tag: str | None = _name(
        None, "A label that changes nothing. `tag=a,b` times the same thing twice, which shows the noise."
    )
    variant: str | None = _name(
        None, "The variant to run. `null` is all of them. Benchmarks without variants run as usual."
    )
    view: bool = setting(
        False, "Lets an operator return a view where the framework would, instead of a copy.", if_used=True
    )
    onednn: bool | None = setting(
        None,
        "Switches the oneDNN kernels of tf and torch on or off. `null` leaves the framework's default.",
        applied_by=BACKEND,
    )
    rnn_impl: Literal["unrolled", "loop", "fused"] | None = setting(
        None,
        "How a [recurrent network](recurrent.md) steps through time. `null` is the backend's best way.",
        if_used=True,
    )
    shards: int = setting(1, "Places consecutive parts of a graph on this many devices.", bounds=POSITIVE)
    batches_per_step: int = setting(
        1, "How many batches one call runs, in a loop on the device.", bounds=POSITIVE
    )
    cache: Literal["warm", "cold"] = setting(
        "warm",
        "`cold` cycles through copies of the inputs, "
        "so that each call finds them outside the last-level cache.",
    )
    weights: Literal["inputs", "constant"] = setting(
        "inputs",
        "Whether weights are passed in at each call, or are constants that a compiler may repack "
        "beforehand, as in a saved model. It applies in `mode=infer` and `eval`.",
        if_used=True,
    )
    env: dict[str, str] | None = setting(
        None,
        "Environment variables to set before the framework is imported. `env.NAME=1,2` sweeps one.",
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
        None, "Options for the backend's compiler, such as `{mode:max-autotune}` for torch."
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
        "What one call computes. `infer`: the outputs. `grad`: outputs and gradients. `eval`: outputs and "
        "the loss. `train`: a whole optimizer step.",
        workload=True,
        spellings={"inference": "infer", "training": "train"},
    )
    batch_size: int | None = _choice(
        None, "Samples in a batch. It must be set if a shape uses the name `batch_size`.", bounds=POSITIVE
    )
    num_samples: int | None = _choice(None, "How many samples `loop=keras` goes through.", bounds=POSITIVE)
    loop: Literal["step", "keras"] = setting(
        "step",
        "`step` times one batch. `keras` times a whole `predict` or `fit`.",
        applied_by=KIND,
        workload=True,
    )
    optimizer: Literal["sgd", "momentum", "adam", "adamw", "rmsprop", "adadelta"] = _choice(
        "sgd", "The optimizer of `mode=train`."
    )
    learning_rate: float | None = _choice(
        None, "The optimizer's learning rate. `null` is its usual one.", bounds=POSITIVE
    )
    seed: int = _choice(
        0, "Seeds the random inputs and weights.", if_used=False, bounds={"ge": 0, "lt": 2**32}
    )
    phase: Literal["prefill", "decode"] | None = _choice(
        None,
        "The part of a [language model](language-models.md) to time: reading the prompt, "
        "or generating tokens. "
        "`null` is both.",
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

    seconds: float = setting(
        1.0, "Seconds of timing for each case, shared among its processes.", bounds=POSITIVE
    )
    processes: int | None = setting(
        None,
        "How many fresh processes time each case. The intervals come from their differences. `null` is "
        "[5 or more](timing.md#spending-the-budget).",
        bounds=POSITIVE,
    )
    min_processes: int = setting(4, "The fewest processes, if `measure.precision` is set.", bounds=POSITIVE)
    max_processes: int = setting(
        20,
        "The most processes, if `measure.precision` is set. "
        "Both limits widen to include `measure.processes`.",
        bounds=POSITIVE,
    )
    precision: float | None = setting(
        None,
        "Adds processes until every ratio's interval is this narrow. `0.02` is ±2%.",
        bounds={"gt": 0, "le": 1},
    )
    min_slices: int = setting(
        3, "The fewest slices (timed loops of calls) per process, however slow the call.", bounds=POSITIVE
    )
    slice_seconds: float = setting(
        0.008, "How long one timed loop of calls lasts. A contender's turn has one or more.", bounds=POSITIVE
    )
    warmup_seconds: float = setting(
        1.0, "The longest that warm-up waits for the times to become steady.", bounds={"ge": 0}
    )

    @property
    def planned_processes(self) -> int:
        """`processes`, or the fewest that `null` stands for."""
        return self.processes or 5


@dataclass(frozen=True)
class Options:
    """The settings that say how to run. Each has one value, and no part in any id."""

    only: list[str] | str | None = setting(
        None,
        "The benchmarks to run, by name or glob. A pattern that matches nothing is an error.",
        verbatim=True,
    )
    baseline: dict[str, Any] | str | None = setting(
        None, "The contender whose time the others are divided by. `null` is the first."
    )
    steps: int | None = setting(None, "Times exactly this many calls in each process.", bounds=POSITIVE)
    timeout: float = setting(
        600,
        "The most seconds that a case may take, not counting its waits for other contenders.",
        bounds=POSITIVE,
    )
    check: Literal["default", "strict"] = setting(
        "default",
        "`strict` also reports a `mismatch` where a contender is wrong only on the [harder "
        "inputs](checking.md#harder-inputs).",
    )
    profile: bool = setting(False, "Adds an untimed pass under the framework's profiler.")
    latency: bool = setting(False, "Adds a pass that times each call alone, for p50, p90 and p99.")
    keep_exports: bool = setting(
        False, "Copies each exported or quantised model of an `ok` case into the archive's `exports/`."
    )
    rev_build: bool = setting(
        True,
        "Builds your package at each `rev`, if the commit declares one. `false` runs its files as they are.",
    )
    out: str | None = setting(
        None,
        "The archive's folder. `null` is `hydra.sweep.dir` or `hydra.run.dir` if you set one, else a new "
        "folder under `outputs/`.",
        verbatim=True,
    )
    max_flops: float | None = setting(
        None,
        "Leaves out the workloads with more FLOPs than this, and says how many. Those with no count stay.",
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
