"""The float64 evaluation of a graph, as a source of truth."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from mlbench.checking import closeness, tolerances, training
from mlbench.checking.references import graph_outputs, graph_training
from mlbench.checking.truth import Peers
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.core.workspace import Workspace
from mlbench.graphs.builder import MixedDtypes
from mlbench.worker import Graph, Optimizer

TOO_LARGE = "too large for the reference, and no other contender to compare with"


@dataclass(frozen=True)
class GraphReference:
    # Builds what runs. For training, it ends in its loss.
    graph: Callable[[], Graph]
    optimizer: Optimizer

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
