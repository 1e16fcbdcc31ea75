"""The optional packages that reports, plots and exports need."""

from importlib.util import find_spec

from mlbench.errors import MlbenchError


def require(purpose: str, *packages: str) -> None:
    if missing := [package for package in packages if find_spec(package) is None]:
        raise MlbenchError(
            f"{purpose} needs {' and '.join(missing)}, from the `report` extra. "
            f"Install with: pip install {' '.join(missing)}"
        )
