"""The key `reset`: what puts the user's inputs and state back before each call."""

from typing import Any

from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.errors import Invalid
from mlbench.kinds.shared import sources, targets
from mlbench.worker import Settings
from mlbench.worker.user.loading import Code

KEY = "reset"
# Its compiler repeats what the code does to Python objects. The others run that code once, to trace it.
KEEPS_SIDE_EFFECTS = "torch"


def options(written: Definition) -> dict[str, Any]:
    """Validated, and empty where there is no reset."""
    value = written.options.get(KEY, False)
    if isinstance(value, dict):
        own = {name: _one(each, key, written) for name, key, each in targets.by_backend(value, KEY)}
        value = {name: own[name] for name in sorted(own) if own[name]}
    else:
        value = _one(value, KEY, written)
    return {KEY: value} if value else {}


def _one(value: Any, key: str, written: Definition) -> str | bool:
    if value is True and not written.inputs:
        raise Invalid(
            key,
            "`true` restores the inputs, but there are none; name the code that resets the state, as in "
            "file.py:name",
        )
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and ":" in value:
        return targets.checked(value, key)
    has_methods = written.kind != "function"
    if has_methods and isinstance(value, str) and value.isidentifier():
        return value
    forms = f"true, {'the name of a method, ' if has_methods else ''}{targets.FORMS}"
    raise Invalid(key, f"expected {forms}, not {value!r}")


def written_for(definition: Definition, backend: str) -> str | bool:
    value = definition.options.get(KEY, False)
    return value.get(backend, False) if isinstance(value, dict) else value


def _is_code(value: Any) -> bool:
    return isinstance(value, str) and ":" in value


def named(definition: Definition) -> list[str]:
    value = definition.options.get(KEY, {})
    return list(filter(_is_code, value.values() if isinstance(value, dict) else [value]))


def identity(definition: Definition) -> dict[str, Any]:
    def short(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: short(each) for name, each in value.items()}
        return targets.without_folders(value) if _is_code(value) else value

    return {KEY: short(definition.options[KEY])} if KEY in definition.options else {}


def refusal(definition: Definition, settings: Settings) -> str | None:
    if not (reset := written_for(definition, settings.backend)):
        return None
    if settings.mode not in ("infer", "eval"):
        return (
            f"a `reset` is not supported in mode={settings.mode}; use mode=infer or eval, or remove `reset`"
        )
    if settings.cache == "cold":
        return "a `reset` writes the inputs just before each call, so they cannot be cold; use cache=warm"
    is_traced = definition.kind != "micro" and settings.compile != "eager"
    if reset is not True and is_traced and settings.backend != KEEPS_SIDE_EFFECTS:
        return (
            f"compile={settings.compile} runs your Python code only once on {settings.backend}, so it would "
            "freeze the state that `reset` puts back; use compile=eager, and compile inside your code"
        )
    return None


def of(definition: Definition, workspace: Workspace) -> Code | str | bool:
    reset = written_for(definition, workspace.settings.backend)
    return sources.located(str(reset), {}, workspace) if _is_code(reset) else reset
