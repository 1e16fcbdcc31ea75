"""The float64 evaluation of a graph, as a source of truth."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from mlbench.checking import closeness, tolerances, training
from mlbench.checking.references import graph_outputs, graph_training, hazards, sampling
from mlbench.checking.truth import Outputs, Peers
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.core.workspace import Workspace
from mlbench.graphs.builder import MixedDtypes
from mlbench.graphs.reference import evaluate
from mlbench.worker import Graph, Optimizer

TOO_LARGE = (
    "too large for the reference, and no other contender ran to compare with; add a second backend, or use "
    "smaller shapes"
)
# What goes wrong on harder inputs goes wrong all over a tensor, so a small sample shows it.
HARDER_BUDGET = 1e6


@dataclass(frozen=True)
class GraphReference:
    # Builds what runs. For training, it ends in its loss.
    graph: Callable[[], Graph]
    optimizer: Optimizer

    def outputs(self, workspace: Workspace) -> Outputs | None:
        try:
            graph = self.graph()
        except MixedDtypes:
            return None
        sample = sampling.choose(graph, HARDER_BUDGET, workspace.settings.seed)
        chooses = hazards.hidden_choice(graph) or any(node.op in ("dropout", "topk") for node in graph.nodes)
        if chooses or sample.cost > graph_outputs.OUTPUT_BUDGET:
            return None
        arrays = {
            tensor.name: sample.take(tensor.name, workspace.load(tensor.name)) for tensor in graph.inputs
        }
        names = {f"out.{index}": tensor.name for index, tensor in enumerate(graph.outputs)}
        expected = dict(zip(names, evaluate(graph, arrays), strict=True))
        return Outputs(expected, lambda name, array: sample.take(names[name], array))

    def oracle(self, workspace: Workspace, tolerance: float | None) -> Oracle | Peers:
        try:
            graph, settings = self.graph(), workspace.settings
        except MixedDtypes:
            # It is asked on behalf of another variant, in a dtype that it cannot be built in.
            return Peers()
        arrays = {tensor.name: workspace.load(tensor.name) for tensor in graph.inputs}

        def shapes_only(found: Evidence) -> Verdict:
            return graph_outputs.unsound(graph, settings, found) or closeness.unchecked(found, TOO_LARGE)

        def updates_only(found: Evidence) -> Verdict:
            if flawed := graph_training.unsound(graph, found):
                return flawed
            verdict = training.follows(
                found, self.optimizer, tolerances.precision(settings), tolerance=tolerance
            )
            return replace(verdict, scope=f"{training.updates_scope(verdict)}; its gradients are {TOO_LARGE}")

        if settings.mode == "train":
            oracle = graph_training.oracle(graph, arrays, settings, self.optimizer, tolerance)
            return oracle or Peers(partial=updates_only)
        return graph_outputs.oracle(graph, arrays, settings, tolerance) or Peers(partial=shapes_only)
