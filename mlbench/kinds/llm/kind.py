"""Planning a language model. Nothing is downloaded until its cases are about to run."""

import functools
import json
import statistics
from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mlbench.checking.references.source import Source
from mlbench.core import backends, builds
from mlbench.core.plan import Budget, Definition, Input, LogitsBudget
from mlbench.core.workspace import Workspace
from mlbench.errors import Invalid, only_known
from mlbench.kinds.base import ANOTHER_WORKLOAD, ANY, Work
from mlbench.kinds.hub import download, repository
from mlbench.kinds.hub.repository import Repository, with_options
from mlbench.kinds.llm import converting, source
from mlbench.kinds.llm.prepare import LanguageModel
from mlbench.kinds.shared import calling
from mlbench.kinds.shared.source_model import SOURCE
from mlbench.worker import Backend, Failure, Job, Settings, parts
from mlbench.worker.parts.llm import Checkpoint, LlmPart
from mlbench.worker.parts.llm_conversion import LlmConversionPart

LENGTHS = {"prompt_tokens": 128, "new_tokens": 32}
# The most mean KL divergence from the source, in nats, by `quantize`. That of `none` is for half precision.
# Each is about twice the worst row of an honest contender in docs/reference/language-models.md.
MOST_KL = {"none": 0.05, "int8": 0.25, "int4": 1.0}
RANDOM_PROMPT = (
    "the model has no tokenizer, so its prompt is random token ids, and its quality figures say little "
    "about real text"
)


class Llm(Repository):
    key = "llm"
    help = "A causal language model, by its Hugging Face id or its folder."
    options = ("prompt", "revision", "trust_remote_code")
    arguments = (*LENGTHS, "prompt")
    applied_settings = {
        **dict.fromkeys(("compile", "quantize", "attention", "compile_options"), ANY),
        "dtype": ("float32", "float16", "bfloat16"),
    }
    small_files = (
        *(download.CONFIG, "generation_config.json", *source.TOKENIZERS),
        *("merges.txt", "special_tokens_map.json", "added_tokens.json"),
    )

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        if written.inputs:
            raise Invalid(
                "inputs",
                "a language model makes its own inputs; remove `inputs`, and give it a `prompt` or "
                "`args.prompt_tokens`",
            )
        if written.items:
            raise Invalid("items", "a language model counts its own tokens; leave it out")
        only_known(written.args, self.arguments, "args", "argument")
        args = {name: value for name, value in written.args.items() if value is not None}
        where = "args.prompt" if "prompt" in args else "prompt"
        if (text := args.get("prompt", written.options.get("prompt"))) is None:
            args = LENGTHS | args
        elif isinstance(text, str) and text:
            args = {"new_tokens": LENGTHS["new_tokens"], **args, "prompt": text}
        else:
            raise Invalid(where, f"expected some text in quotes, not {text!r}")
        for name in args.keys() & LENGTHS:
            if type(args[name]) is not int or args[name] <= 0:
                raise Invalid(f"args.{name}", f"expected a positive whole number, not {args[name]!r}")
        definition = self.located(written, calling.options(written, "trust_remote_code"))
        return definition.model_copy(update={"args": args, "items_unit": "tokens"})

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        return ("batch_size", "phase")

    def clash(self, definition: Definition, rival: Definition, settings: Settings) -> str | None:
        if rival.kind != self.key:
            return "a language model's variants must all be `llm`; put the others in a benchmark of their own"
        return ANOTHER_WORKLOAD if rival.args != definition.args else None

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        if not parts.has(backend, LlmPart):
            able = ", ".join(each.name for each in backends.loadable() if parts.has(each, LlmPart))
            return f"{backend.name} runs no language models; these do: {able}"
        return backend.llm_refusal(settings)

    def work(self, definition: Definition, settings: Settings) -> Work:
        """Decoding is timed per step."""
        prompt = definition.inputs.get("prompt")
        length = prompt.shape[1] if prompt and settings.phase == "prefill" else 1
        return Work(items=(settings.batch_size or 1) * length)

    def modules(self, definition: Definition, backend: Backend) -> Collection[str]:
        return [module.partition(".")[0] for module in backend.llm_modules]

    def identity(self, definition: Definition) -> object:
        return self.model_identity(definition)

    def fetch(self, definition: Definition, workspace: Workspace) -> Definition:
        """A prompt that cannot run is refused before the weights are downloaded."""
        args, rows = definition.args, workspace.settings.batch_size or 1
        definition = self.downloaded(definition, workspace, weights=False)
        model = self._checkpoint(definition, workspace, weights=False)
        wanted = source.Wanted(model, args.get("prompt"), args.get("prompt_tokens"), args["new_tokens"])
        prompt = _ask(source.prompt, wanted, workspace)
        definition = self.downloaded(definition, workspace)
        model = self._checkpoint(definition, workspace)
        request = source.ToContinue(model, prompt.ids, prompt.steps, rows)
        recipe = [
            self._contents(definition, workspace),
            [prompt.ids, prompt.steps, rows, workspace.settings.seed],
            [prompt.library, builds.digest(Path(source.__file__))],
        ]
        facts = {"method": "the tokens that a language model is fed"}
        build = builds.cached(recipe, lambda: (Path(_ask(source.continuation, request, workspace)), facts))
        made = json.loads((build.folder / source.CONTINUATION).read_bytes())
        inputs = {
            "prompt": Input(shape=(rows, len(prompt.ids)), dtype="int64", value=prompt.ids),
            "tokens": Input(shape=(rows, prompt.steps), dtype="int64", value=made["tokens"]),
        }
        cache_values = round(statistics.fmean(made["cache_values"][: args["new_tokens"]]))
        return with_options(
            definition.model_copy(update={"inputs": inputs}),
            architecture=prompt.architecture,
            notes={} if prompt.is_text else {"prompt": RANDOM_PROMPT},
            cache_values=None if prompt.has_experts else cache_values,
        )

    def job(self, definition: Definition, workspace: Workspace) -> Job:
        backend, model = backends.backend(workspace.settings.backend), self._checkpoint(definition, workspace)
        workspace.findings.notes |= definition.options["notes"]
        workspace.findings.saved(download.weights(Path(model.folder)))
        spec = LanguageModel(
            model, definition.args["new_tokens"], cache_values=definition.options["cache_values"]
        )
        if parts.has(backend, LlmConversionPart):
            build = self._converted(definition, workspace, model)
            workspace.findings.built(build, build.facts["name"])
            spec = replace(
                spec, model=Checkpoint(str(build.folder)), weight_bytes=build.facts["weight_bytes"]
            )
        return _job(workspace, spec)

    def _converted(self, definition: Definition, workspace: Workspace, model: Checkpoint) -> builds.Build:
        settings, job = workspace.settings, _job(replace(workspace, arrays={}))

        def make() -> tuple[Path, dict[str, Any]]:
            try:
                folder, converted = workspace.apply(converting.convert, job, model)
            except Failure as failure:
                raise type(failure)(
                    f"converting the model for {settings.backend} failed: {failure}"
                ) from failure
            return Path(folder), asdict(converted)

        recipe = [
            self._contents(definition, workspace),
            [settings.backend, settings.dtype, settings.quantize],
            workspace.apply(converting.recipe, job, None),
        ]
        return builds.cached(recipe, make)

    def truth(self, definition: Definition, settings: Settings) -> Source:
        return Source(functools.partial(self._evaluate, definition), always_gives_quality=True)

    def _evaluate(self, definition: Definition, workspace: Workspace, dtype: str | None) -> Any:
        return _ask(source.evaluate, self._checkpoint(definition, workspace), workspace, dtype or "float32")

    def budget(self, definition: Definition, settings: Settings) -> Budget:
        level = settings.quantize
        written = super().budget(definition, settings).model_dump(exclude_none=True)
        default = (
            {}
            if "metric" in written
            else {"kl": MOST_KL["int8" if definition.lossy and level == "none" else level]}
        )
        return LogitsBudget.model_validate(default | written)

    def metrics(self, settings: Settings, seconds: float) -> dict[str, float]:
        return {"ttft_seconds" if settings.phase == "prefill" else "tpot_seconds": seconds}

    def _checkpoint(self, definition: Definition, workspace: Workspace, weights: bool = True) -> Checkpoint:
        folder = self.folder(definition, workspace)
        repository.config(folder, definition.name, weights)
        return Checkpoint(str(folder), "trust_remote_code" in definition.options)

    def _contents(self, definition: Definition, workspace: Workspace) -> object:
        """What tells its files from any other model's."""
        own = [builds.digest(workspace.locate(file)) for file in self.files(definition)]
        return [own or self.model_identity(definition), "trust_remote_code" in definition.options]


def _job(workspace: Workspace, spec: LanguageModel | None = None) -> Job:
    backend = backends.backend(workspace.settings.backend)
    return workspace.job("llm", spec=spec, preload=backend.llm_modules)


def _ask(function: Any, request: Any, workspace: Workspace, dtype: Any = "float32") -> Any:
    """Call one of `source`'s functions. That is on the CPU, and in this interpreter wherever it can be."""
    asked = workspace.settings
    beside = replace(
        workspace,
        settings=Settings(SOURCE, dtype=dtype, seed=asked.seed, env_set=asked.env_set),
        interpreter=None if backends.installed(SOURCE) else workspace.interpreter,
    )
    return beside.apply(function, _job(beside), request)


KIND = Llm()
