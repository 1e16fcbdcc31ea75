"""How the user's code is called: by position or by name, which of its outputs count, and its loss."""

from __future__ import annotations

import dataclasses
import inspect
from dataclasses import dataclass
from typing import Any, Mapping, Sequence

from mlbench.worker import Failure, Function
from mlbench.worker.program import named_leaves
from mlbench.worker.user.loading import Code


@dataclass(frozen=True)
class Calling:
    keywords: bool = False
    # Keys, fields or positions of its result. Empty for the whole of it.
    outputs: Sequence[str | int] = ()
    # A function of (outputs, inputs), or else the output that is the loss.
    loss: Code | str | int | None = None
    # Inputs for which it has no parameter, such as labels, are there for a loss or a metric.
    has_spare_inputs: bool = False

    def by_position(self, function: Function, names: Sequence[str]) -> Function:
        """`function` as one of all the inputs, in order. It is `function` itself wherever that will do."""
        positions, keywords = self._routes(parameters(function), names)
        if len(positions) == len(names):
            return function
        return lambda *inputs: function(
            *[inputs[index] for index in positions], **{name: inputs[index] for name, index in keywords}
        )

    def passed(self, function: Function, names: Sequence[str]) -> list[list[str]] | None:
        """The inputs that it gets by position and by name. None if it gets all as `keywords` says."""
        positions, keywords = self._routes(parameters(function), names)
        if len(keywords if self.keywords else positions) == len(names):
            return None
        return [[names[index] for index in positions], [name for name, _ in keywords]]

    def withheld(self, function: Function, names: Sequence[str]) -> str | None:
        """A note on spare inputs, where one may have been meant for a parameter of another name."""
        taken = parameters(function)
        positions, keywords = self._routes(taken, names)
        spare = [
            name for index, name in enumerate(names) if index not in positions and name not in dict(keywords)
        ]
        unfilled = [
            name
            for name, each in list(taken.items())[len(positions) :]
            if each.default is not each.empty and name not in dict(keywords)
        ]
        if not (spare and unfilled):
            return None
        return (
            f"the model has no parameter called {' or '.join(spare)}, so that input goes only to the loss "
            f"or the metric; if it is meant for {' or '.join(unfilled)}, give it that name under `inputs`"
        )

    def _routes(
        self, taken: Mapping[str, inspect.Parameter], names: Sequence[str]
    ) -> tuple[list[int], list[tuple[str, int]]]:
        kinds = {each.kind for each in taken.values()}
        takes_any = (
            not taken
            or (inspect.Parameter.VAR_KEYWORD if self.keywords else inspect.Parameter.VAR_POSITIONAL) in kinds
        )
        required = sum(
            each.kind < each.VAR_POSITIONAL and each.default is each.empty for each in taken.values()
        )
        positions: list[int] = []
        keywords = []
        for index, name in enumerate(names):
            wanted = takes_any or name in taken or (not self.keywords and len(positions) < required)
            if self.has_spare_inputs and not wanted:
                continue
            if self.keywords or (name in taken and taken[name].kind == inspect.Parameter.KEYWORD_ONLY):
                keywords.append((name, index))
            else:
                positions.append(index)
        return positions, keywords

    def with_outputs(self, function: Function) -> Function:
        outputs = tuple(self.outputs)
        if not outputs:
            return function

        def chosen(*inputs: Any) -> tuple[Any, ...]:
            result = function(*inputs)
            return tuple(pick(result, output, "outputs") for output in outputs)

        return chosen

    def with_loss(self, function: Function, names: Sequence[str]) -> Function:
        loss = self.loss
        assert loss is not None
        if not isinstance(loss, Code):
            return lambda *inputs: pick(function(*inputs), loss, "loss")
        own = loss.load()
        return lambda *inputs: own(function(*inputs), dict(zip(names, inputs)))


def parameters(function: Function) -> Mapping[str, inspect.Parameter]:
    """Empty where they are not known."""
    try:
        return inspect.signature(getattr(function, "forward", function)).parameters
    except (TypeError, ValueError):
        return {}


def pick(result: Any, output: str | int, key: str) -> Any:
    if isinstance(result, Mapping) and (isinstance(output, str) or output in result):
        found = result.get(output)
    elif isinstance(output, str):
        # A tensor has attributes too, such as `data` and `T`.
        found = None if hasattr(result, "dtype") else getattr(result, output, None)
    else:
        items = result if isinstance(result, (tuple, list)) else [result]
        if isinstance(result, Mapping) or dataclasses.is_dataclass(result):
            items = list((result if isinstance(result, Mapping) else vars(result)).values())
        found = items[output] if output < len(items) else None
    if found is None:
        names = dict.fromkeys(name.partition(".")[0] or "0" for name, _ in named_leaves(result))
        raise Failure(f"`{key}` names {output!r}, but the model's outputs are: {', '.join(names) or 'none'}")
    return found
