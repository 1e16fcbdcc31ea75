"""Completing a comparison with what planning cannot know, such as a hub model's revision and inputs."""

from mlbench.core.plan import Comparison, Definition
from mlbench.engine.run import Run
from mlbench.engine.staging import Stage
from mlbench.kinds.registry import kind_of
from mlbench.planning import support
from mlbench.worker import Failure, Unsupported


def is_needed(comparison: Comparison) -> bool:
    definitions = [*filter(None, [comparison.standard]), *(case.definition for case in comparison.cases)]
    return any(
        kind_of(each).fetches or any(spec.file for spec in each.inputs.values()) for each in definitions
    )


def fetched(comparison: Comparison, stage: Stage) -> tuple[Comparison, dict[str, Failure]]:
    """The comparison as it will run, and the failures of the cases whose model cannot be had."""
    runs = [Run(case, stage.pool, comparison.timeout) for case in comparison.cases]
    wanted = [run for run in runs if not support.refusal(run.case.definition, run.case.settings)]
    known: dict[str, Definition | Failure | None] = {}

    def fetch(definition: Definition, like: Run) -> Definition | Failure | None:
        key = definition.model_dump_json()
        if key not in known:
            attempt = Run(like.case, like.pool, like.seconds_left)
            with attempt.attempt():
                known[key] = kind_of(definition).fetch(
                    _located(definition, stage), stage.workspace(like.case)
                )
            known.setdefault(key, attempt.failure)
        return known[key]

    standard = comparison.standard and wanted and fetch(comparison.standard, wanted[0])
    standard = standard if isinstance(standard, Definition) else None
    model = standard if standard and kind_of(standard).fetches else None
    complete = {}
    for run in wanted:
        with run.attempt():
            definition = fetch(run.case.definition, run)
            if not isinstance(definition, Definition):
                raise definition or Failure()
            if kind_of(definition).fetches and model is None:
                model = definition
            complete[run] = definition
    for run, definition in complete.items():
        with run.attempt():
            definition = _with_inputs_of(model, definition) if model else definition
            run.case = run.case.model_copy(update={"definition": definition})
    comparison = comparison.model_copy(
        update={"cases": tuple(run.case for run in runs), "standard": standard}
    )
    return comparison, {run.case.id: run.failure for run in runs if run.failure}


def _located(definition: Definition, stage: Stage) -> Definition:
    inputs = {
        name: spec.model_copy(update={"file": str(stage.locate(spec.file).absolute())}) if spec.file else spec
        for name, spec in definition.inputs.items()
    }
    return definition.model_copy(update={"inputs": inputs})


def _with_inputs_of(standard: Definition, variant: Definition) -> Definition:
    """Variants share their inputs, and only the model knows which values are valid."""
    inputs = dict(variant.inputs)
    for name in inputs.keys() & standard.inputs.keys():
        own, shared = inputs[name], standard.inputs[name]
        if own.shape != shared.shape:
            raise Unsupported(
                f"its input {name} has the shape {list(own.shape)}, but in {standard.name} it has "
                f"{list(shared.shape)}. Variants must take the same shapes, so put it in a benchmark of its "
                "own"
            )
        inputs[name] = shared.model_copy(update={"dtype": own.dtype})
    return variant.model_copy(update={"inputs": inputs})
