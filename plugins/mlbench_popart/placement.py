"""Reading from a compiled session which IPUs its operations are on."""

import json
from collections import Counter

import popart

from mlbench.worker import Failure, Program
from mlbench_popart.sessions import Compiled
from mlbench_popart.staging import IPU_NUMBER


def describe(compiled: Compiled, program: Program) -> None:
    shards = compiled.job.settings.shards
    # No public call shows what automatic sharding decided.
    graphs = json.loads(compiled.session._serializeIr(popart.IrSerializationFormat.JSON))
    attributes = (operation["attributes"] for graph in graphs.values() for operation in graph)
    counts = Counter(int(each[IPU_NUMBER]) for each in attributes if IPU_NUMBER in each)
    if len(counts) != shards:
        raise Failure(f"shards={shards}, but PopART put the operations on {len(counts)} IPU(s)")
    program.settings["shards"] = len(counts)
    for shard, number in enumerate(sorted(counts)):
        text = f"ipu:{number}: {counts[number]} operations"
        if compiled.ipu.sharding == "manual":
            labels = [node.scope or node.op for node in compiled.graph.nodes if node.shard == number]
            text += ", " + " to ".join(dict.fromkeys((labels[0], labels[-1])))
        program.details[f"shard {shard}"] = text
