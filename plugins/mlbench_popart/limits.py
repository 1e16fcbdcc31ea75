"""What PopART cannot do, as far as is known without importing it."""

from __future__ import annotations

from mlbench.worker import Graph, Settings, layout
from mlbench_popart.settings import Ipu

FLOATS = ("float32", "float16")
CONVOLUTION_KEYS = ("available_memory", "partials", "dithering")


def power_of_two(count: int) -> int:
    """`count` rounded up to a power of two. IPUs come only in such groups."""
    return 1 << (count - 1).bit_length()


def fewest_batches(settings: Settings) -> int:
    """A call must fill the pipeline. In training all shards but the last have a backward stage too."""
    if not settings.group(Ipu).pipeline:
        return 1
    return 2 * settings.shards - 1 if settings.mode == "train" else settings.shards


def of_settings(settings: Settings) -> str | None:
    ipu, shards, fewest = settings.group(Ipu), settings.shards, fewest_batches(settings)
    rules = (
        (settings.device != "ipu", "popart takes whichever IPUs are free; use device=ipu"),
        (settings.dtype not in FLOATS, f"an IPU has no {settings.dtype}; use dtype=float32 or float16"),
        (settings.tf32, "an IPU has no TF32; use tf32=false"),
        (settings.view, "popart copies every output to the host; use view=false"),
        (settings.cache == "cold", "an IPU has no cache to empty; use cache=warm"),
        (ipu.recompute and settings.mode != "train", "ipu.recompute needs a backward pass; use mode=train"),
        (ipu.partials == "half" and settings.dtype != "float16", "ipu.partials=half needs dtype=float16"),
        (
            ipu.replicas != power_of_two(ipu.replicas),
            f"ipu.replicas must be a power of two; use ipu.replicas={power_of_two(ipu.replicas)}",
        ),
        (
            ipu.sharding == "auto" and (shards == 1 or shards != power_of_two(shards)),
            "ipu.sharding=auto spreads over all of a device's IPUs; use shards=2, 4, 8 and so on",
        ),
        (ipu.pipeline and shards == 1, "ipu.pipeline needs shards=2 or more"),
        (
            settings.batches_per_step < fewest,
            f"this pipeline has {fewest} stages to fill; use batches_per_step={fewest} or more",
        ),
    )
    return next((reason for broken, reason in rules if broken), None)


def of_graph(graph: Graph, settings: Settings) -> str | None:
    ipu = settings.group(Ipu)
    for node in graph.nodes:
        for tensor in (*node.inputs, *node.outputs):
            if tensor.is_float and tensor.dtype not in FLOATS:
                return f"an IPU has no {tensor.dtype}, which {node.op} has here; use float32 or float16"
        # Indices lose nothing as int32, but an int64 result would be a different workload.
        if node.outputs[0].dtype == "int64":
            return f"an IPU has no int64, which {node.op} gives here; use int32"
        if node.op == "conv2d_transpose" and node.args["dilation"] != (1, 1):
            return "PopART's transposed convolution has no dilation; use args.dilation=1"
    if not any(node.op in layout.CONVOLUTIONS for node in graph.nodes):
        for key in CONVOLUTION_KEYS:
            if getattr(ipu, key) is not None:
                return f"ipu.{key} is for convolutions, and this benchmark has none; leave it unset"
    if ipu.pipeline and ipu.sharding == "manual":
        for tensor in graph.inputs:
            if len({node.shard for node in graph.nodes if tensor in node.inputs}) > 1:
                return f"{tensor.name} feeds several shards, which a pipeline forbids; use ipu.pipeline=false"
    return None
