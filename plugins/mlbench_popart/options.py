"""Our settings as PopART's SessionOptions, and back."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import popart

from mlbench.worker import Graph, Settings
from mlbench_popart.settings import Ipu

# Graphcore's own benchmark gives ResNet-18's convolutions this share of a tile's memory.
RESNET_18_MEMORY = 0.4
# No other ResNet has exactly these blocks.
RESNET_18_BLOCKS = {f"stage{stage}/block{block}" for stage in range(4) for block in range(2)}


def accumulates(settings: Settings) -> bool:
    """Without accumulating its gradients, a pipeline would train on weights that are some steps old."""
    return settings.mode == "train" and settings.group(Ipu).pipeline


def session_options(settings: Settings, graph: Graph) -> Any:
    ipu, options = settings.group(Ipu), popart.SessionOptions()
    if settings.shards > 1:
        modes = popart.VirtualGraphMode
        options.virtualGraphMode = modes.Auto if ipu.sharding == "auto" else modes.Manual
    options.enablePipelining = ipu.pipeline
    if accumulates(settings):
        options.enableGradientAccumulation = True
        options.accumulationFactor = settings.batches_per_step
    if ipu.recompute:
        kinds = popart.RecomputationType
        options.autoRecomputation = kinds.Pipeline if ipu.pipeline else kinds.Standard
    options.enableReplicatedGraphs = ipu.replicas > 1
    options.replicatedGraphCount = ipu.replicas
    if settings.mode == "train":
        # The default is the sum, which would multiply the learning rate.
        options.accumulationAndReplicationReductionType = popart.ReductionType.Mean
    if ipu.data == "synthetic":
        options.syntheticDataMode = popart.SyntheticDataMode.Zeros
    options.convolutionOptions = _convolutions(ipu, graph)
    # A node that took only constants would be computed while compiling, and never be timed.
    weights = set(graph.weights)
    options.constantWeights = not any({t.name for t in node.inputs} <= weights for node in graph.nodes)
    return options


def _convolutions(ipu: Ipu, graph: Graph) -> dict[str, str]:
    memory = ipu.available_memory
    blocks = {"/".join(node.scope.split("/")[:2]) for node in graph.nodes if node.scope.startswith("stage")}
    if memory is None and blocks == RESNET_18_BLOCKS:
        memory = RESNET_18_MEMORY
    chosen = {
        "availableMemoryProportion": memory,
        "partialsType": ipu.partials,
        # PopART reads this one as a number.
        "enableConvDithering": None if ipu.dithering is None else int(ipu.dithering),
    }
    return {key: str(value) for key, value in chosen.items() if value is not None}


def read_back(ipu: Ipu, options: Any) -> dict[str, Any]:
    """The `ipu` group as the options hold it."""
    convolutions = options.convolutionOptions
    memory, dithering = map(convolutions.get, ("availableMemoryProportion", "enableConvDithering"))
    return {
        **asdict(ipu),
        "sharding": "auto" if options.virtualGraphMode == popart.VirtualGraphMode.Auto else "manual",
        "pipeline": options.enablePipelining,
        "recompute": options.autoRecomputation != popart.RecomputationType.NoRecompute,
        "replicas": options.replicatedGraphCount if options.enableReplicatedGraphs else 1,
        "data": "streamed" if options.syntheticDataMode == popart.SyntheticDataMode.Off else "synthetic",
        "available_memory": memory and float(memory),
        "partials": convolutions.get("partialsType"),
        "dithering": dithering and dithering != "0",
    }
