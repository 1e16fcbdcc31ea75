"""What one case computed, as the judge gets it."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlbench.checking.verdict import Evidence
from mlbench.core.plan import Budget, Case
from mlbench.core.workspace import Workspace
from mlbench.worker import Optimizer
from mlbench.worker.messages import Inspection, load_arrays
from mlbench.worker.user.loading import Code


@dataclass(frozen=True, eq=False)
class Results:
    case: Case
    workspace: Workspace
    optimizer: Optimizer
    inspection: Inspection
    # It is a saved model that was quantised elsewhere.
    quantised: bool = False
    # The user's own measure of quality.
    metric: Code | None = None
    # See `Kind.budget`.
    budget: Budget = Budget()

    @property
    def evidence(self) -> Evidence:
        """Loaded anew each time: a model has hundreds of arrays, and open files are limited."""
        return self.load()

    def load(self) -> Evidence:
        return load_arrays(self.inspection.evidence)

    def ordered(self, names: Sequence[str]) -> Evidence:
        """The evidence with its outputs in the order of these names, if it has the same ones."""
        own = self.inspection.output_names
        if not all(own) or sorted(own) != sorted(set(names)):
            return self.evidence
        places = {f"out.{index}": f"out.{names.index(name)}" for index, name in enumerate(own)}
        return {places.get(key, key): array for key, array in self.evidence.items()}
