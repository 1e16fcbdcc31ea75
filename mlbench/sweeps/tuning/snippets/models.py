"""The lines that load each kind's model, make its inputs and call it."""

from pathlib import Path

from mlbench.core import backends
from mlbench.core.plan import Definition, Input
from mlbench.kinds.hub.inputs import PER_TOKEN
from mlbench.kinds.keras_file import keras2
from mlbench.kinds.registry import kind_of
from mlbench.kinds.shared import live, resetting, sources, targets
from mlbench.kinds.shared.saved_model import facts_of
from mlbench.kinds.shared.source_model import SourceModel
from mlbench.results.records import Record
from mlbench.sweeps.tuning.snippets import inputs
from mlbench.worker import Unsupported
from mlbench.worker.graph import tuples
from mlbench.worker.parts.snippet import LanguageModel, Writer, filled, keywords
from mlbench.worker.user.loading import import_root

# The keys of a benchmark that these lines apply, or that do not change a call in `mode=infer`.
KNOWN_KEYS = (
    *("keywords", "outputs", "reset", "revision", "trust_remote_code"),
    *("files", "keep_weights", "loss", "calibration", "reference"),
)
# For a placeholder prompt: ids that even a tiny vocabulary has, and that are seldom special tokens.
TOKEN_IDS = (10, 20)


class Model:
    def __init__(self, definition: Definition, record: Record, archive: Path, writer: Writer) -> None:
        self.definition, self.record, self.writer = definition, record, writer
        self.kind, self.settings = kind_of(definition), writer.settings
        # The file that mlbench made, if it made one.
        self.built = archive / record.artifact.path if record.artifact and record.artifact.path else None
        self.may_use_keras = self.kind.runs_users_code or self.kind.suffix == ".keras"

    def lines(self) -> list[str]:
        """Raises Unsupported."""
        kind, backend = self.kind, backends.backend(self.settings.backend)
        if kind.key != "file" and (unknown := self.definition.options.keys() - KNOWN_KEYS):
            raise Unsupported(f"the lines would not apply {min(unknown)}")
        if isinstance(kind, SourceModel) and kind.is_exported(self.definition, backend):
            return self._export()
        writers = {
            ".onnx": self._onnx_file,
            ".keras": self._keras_file,
            "hub": self._hub,
            "llm": self._llm,
            "function": self._function,
            "factory": self._factory,
        }
        if (kind.suffix or kind.key) not in writers:
            raise Unsupported(f"only mlbench runs a {kind.key} benchmark")
        return writers[kind.suffix or kind.key]()

    def _export(self) -> list[str]:
        if self.built is None:
            raise Unsupported("the record names no export")
        seeded = [f"# Note: {note}"] if (note := self.record.notes.get("seeded_weights")) else []
        return [*seeded, *self._inputs(), *self.writer.onnx_file(str(self.built), None)]

    def _onnx_file(self) -> list[str]:
        path, axes = str(self.built or self.definition.name), facts_of(self.definition).axes
        return [*self._inputs(), *self.writer.onnx_file(path, axes)]

    def _keras_file(self) -> list[str]:
        path = self.definition.name
        if keras2.is_old(path):
            raise Unsupported("mlbench rewrites a file of Keras 2 before it loads it")
        load = f"model = keras.saving.load_model({path!r}, compile=False)"
        return [*self._keras_settings(), load, *self._inputs(), *self.writer.keras(self._nest(True))]

    def _keras_settings(self) -> list[str]:
        if self.settings.dtype == "float64":
            raise Unsupported("what Keras needs for float64 depends on its release")
        return [
            "import keras",
            "keras.config.set_image_data_format('channels_last')",
            f"keras.config.set_dtype_policy({self.settings.dtype!r})",
        ]

    def _nest(self, is_functional: bool) -> str:
        """The arguments of a Keras layer."""
        if is_functional and len(self.record.inputs) > 1:
            return "keras.tree.pack_sequence_as(model.input, list(inputs.values()))"
        return "*inputs.values()"

    def _hub(self) -> list[str]:
        (name, options), loader = self._repository(), self._detail("loader")
        if loader == "timm":
            source = f"hf-hub:{name}@{options['revision']}" if "revision" in options else f"local-dir:{name}"
            load = ["import timm", f"model = timm.create_model({source!r}, pretrained=True)"]
        else:
            arguments = [repr(name), "dtype='float32'", *keywords(options)]
            load = [
                "import transformers",
                filled(f"model = transformers.{loader}.from_pretrained(", arguments, ")"),
                "model.config.use_cache = model.config.get_text_config().use_cache = False",
                *(["model = model.get_encoder()"] if "encoder" in self.record.notes else []),
            ]
        return [*load, *self.writer.module("model"), *self._called()]

    def _repository(self) -> tuple[str, dict[str, object]]:
        """The name and the keywords for `from_pretrained`."""
        name, options = self.definition.name, self.definition.options
        trust: dict[str, object] = {"trust_remote_code": True} if "trust_remote_code" in options else {}
        if "files" in options:
            return str(Path(name).expanduser()), trust
        return name, {"revision": self._detail("revision"), **trust}

    def _llm(self) -> list[str]:
        path, options = (str(self.built.parent), {}) if self.built else self._repository()
        (rows, length), (_, room) = (self.record.inputs[name].shape for name in ("prompt", "tokens"))
        steps = 0 if self.settings.phase == "prefill" else self.definition.args["new_tokens"]
        model = LanguageModel(path, options, rows, length, room, steps, self.record.details)
        prompt = Input(shape=(rows, length), dtype="int64", range=TOKEN_IDS)
        return [*inputs.lines({"prompt": prompt}, self.writer), *self.writer.llm(model)]

    def _function(self) -> list[str]:
        path, function, args = self._code()
        if not args:
            return [*path, f"model = {function}", *self._called()]
        partial = filled("model = functools.partial(", [function, *args], ")")
        return ["import functools", *path, partial, *self._called()]

    def _factory(self) -> list[str]:
        (path, factory, args), returns = self._code(), self._detail("returns")
        make = [*path, filled(f"model = {factory}(", args, ")")]
        if returns in ("keras.Layer", "keras.Function"):
            nest = self._nest(returns == "keras.Function")
            build = [f"model({nest})  # This builds it."] if returns == "keras.Layer" else []
            return [*self._keras_settings(), *make, *self._inputs(), *build, *self.writer.keras(nest)]
        owner = {"module": "model", "method": "model.__self__"}.get(returns)
        return [*make, *(self.writer.module(owner) if owner else []), *self._called()]

    def _code(self) -> tuple[list[str], str, list[str]]:
        """Lines that let the user's code be imported, the expression that names it, and its `args`."""
        if resetting.written_for(self.definition, self.settings.backend) not in (False, True):
            raise Unsupported("the user's reset ran before each call")
        entry = targets.entries(self.definition)[self.settings.backend]
        if live.is_live(entry["call"]):
            raise Unsupported("a live callable has no name to import")
        (module, name), args = targets.split(entry["call"]), self.definition.args | entry["args"]
        if targets.is_nested(args):
            raise Unsupported("its factory has `_args_` or a nested `_target_`")
        if not sources.local_files(entry["call"]):
            return ["import importlib"], _imported(module, name), keywords(tuples(args))
        folders = [Path()]
        if targets.is_file(module):
            file = Path(module)
            root, module = import_root(file)
            folders = [root, file.parent, *folders]
            if module.partition(".")[0] not in self.record.imports:
                raise Unsupported(f"{file} has the name of another module, and was imported under a new one")
        path = f"sys.path[:0] = {list(dict.fromkeys(map(str, folders)))!r}"
        return ["import importlib", "import sys", path], _imported(module, name), keywords(args)

    def _called(self) -> list[str]:
        """The inputs, and the call of the callable in `model`."""
        by_name = self.kind.key == "hub" or "keywords" in self.definition.options
        arguments, names = "**inputs" if by_name else "*inputs.values()", None
        if passed := self.record.details.get("passed"):
            positional, named = passed
            names = [*positional, *named]
            if not by_name:
                each = [*(f"inputs[{n!r}]" for n in positional), *(f"{n}=inputs[{n!r}]" for n in named)]
                arguments = ", ".join(each)
        choose = self._chosen_outputs()
        return [*self._inputs(names), *choose, *self.writer.call("chosen" if choose else "model", arguments)]

    def _chosen_outputs(self) -> list[str]:
        """A compiler leaves out the work for the others. Eager code computes them all the same."""
        keys = self.definition.options.get("outputs")
        if not keys or self.settings.compile == "eager":
            return []
        if self.record.details.get("loader", "timm") != "timm":
            pick = "result[key]"
        elif all(isinstance(key, str) for key in keys):
            pick = "result[key] if hasattr(result, 'keys') else getattr(result, key)"
        else:
            raise Unsupported("what a position stands for depends on the result's type")
        return [
            "def chosen(*args, **named):",
            "    result = model(*args, **named)",
            f"    return [{pick} for key in {keys!r}]",
        ]

    def _inputs(self, names: list[str] | None = None) -> list[str]:
        specs = {name: self._input(name) for name in (self.record.inputs if names is None else names)}
        return inputs.lines(specs, self.writer)

    def _input(self, name: str) -> Input:
        """A planned hub model has only the inputs that the user wrote."""
        ran = self.record.inputs[name]
        spec = self.definition.inputs.get(name) or Input(shape=ran.shape)
        made: dict[str, object] = {"shape": ran.shape, "dtype": ran.dtype}
        is_of_text = self.kind.key == "hub" and "input_ids" in self.record.inputs
        if is_of_text and name in PER_TOKEN and not (spec.range or spec.is_given):
            made["value"] = PER_TOKEN[name]
        return spec.model_copy(update=made)

    def _detail(self, key: str) -> str:
        if key not in self.record.details:
            raise Unsupported(f"the record is too old to have details.{key}")
        return self.record.details[key]


def _imported(module: str, name: str) -> str:
    """This binds no name, which could hide one of the program's own."""
    return f"importlib.import_module({module!r}).{name}"
