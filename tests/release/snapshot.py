"""What a release promises, taken through its public interface alone.

With a release installed, `python tests/release/snapshot.py > tests/release/COMMIT.json` pins it.
"""

import contextlib
import dataclasses
import hashlib
import inspect
import io
import json
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

import mlbench
import mlbench.worker
from mlbench.cli.main import main

HERE = Path(__file__).parent
ARCHIVE = HERE.parent / "archives/format1/conv_sweep"
BACKENDS = "backend=tf,jax,torch,paddle,numpy,onnxruntime,popart"
# Every setting that goes into an id, off its default.
SETTINGS = (
    "compile=eager,graph,jit dtype=float16,bfloat16,float64",
    "tf32=true device=cuda:1,ipu threads=1 layout=nchw,nhwc",
    "python=old:python3 tag=a view=true onednn=true,false",
    "rnn_impl=unrolled,loop,fused shards=2 batches_per_step=3 cache=cold",
    "ipu=pipelined,simulator,synthetic",
    "ipu.sharding=auto ipu.recompute=true ipu.replicas=2 ipu.available_memory=0.5",
    "ipu.partials=half ipu.dithering=false ipu.report=true",
    "mode=grad,eval seed=3",
    "loop=keras num_samples=8 optimizer=adam only=[layer,keras,task]",
    "mode=train optimizer=momentum,rmsprop,adadelta only=[op,layer,factory,function,task]",
)


def printed(*words):
    with contextlib.redirect_stdout(io.StringIO()) as stream:
        assert main(list(words)) == 0
    return stream.getvalue()


def ids(line):
    """For each benchmark, a digest of the ids of its cases."""
    found = {}
    for case, benchmark in re.findall(r"^  ([0-9a-f]{16})  (\S+)", printed("plan", *line.split()), re.M):
        found.setdefault(benchmark, []).append(case)
    return {
        name: hashlib.sha256("".join(sorted(cases)).encode()).hexdigest()[:12]
        for name, cases in found.items()
    }


def write_project(folder):
    """The files that `users.yaml` names."""
    import onnx

    (folder / "conf/experiment").mkdir(parents=True)
    shutil.copy(HERE / "users.yaml", folder / "conf/experiment")
    (folder / "src").mkdir()
    (folder / "src/k.py").touch()
    rows = (f"{n % 7},{n % 5}.5,{'éa'[n % 2]}\n" for n in range(100))
    (folder / "rows.csv").write_text("a,größe,label\n" + "".join(rows), encoding="cp1252")
    text = '<ir_version: 9, opset_import: ["": 20]> g (float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), folder / "m.onnx")
    layer = {
        "class_name": "InputLayer",
        "config": {"name": "x", "dtype": "float32", "batch_shape": [None, 4]},
    }
    with zipfile.ZipFile(folder / "m.keras", "w") as saved:
        saved.writestr("config.json", json.dumps({"config": {"layers": [layer]}}))
        saved.writestr("model.weights.h5", "")


def public_names():
    """Each public name, with the parameters of what can be called."""
    found = {}
    for module in (mlbench, mlbench.worker):
        for name in module.__all__:
            value = getattr(module, name)
            found[f"{module.__name__}.{name}"] = _parameters(value)
            for member in _members(value) if inspect.isclass(value) else ():
                found[f"{module.__name__}.{name}.{member}"] = _parameters(getattr(value, member, None))
    archive = mlbench.load(ARCHIVE)
    return found | {f"archive.{name}": [] for name in dir(archive) if not name.startswith("_")}


def _members(cls):
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    inherited = dir(Exception) if issubclass(cls, Exception) else []
    return sorted(name for name in {*dir(cls), *fields} - set(inherited) if not name.startswith("_"))


def _parameters(value):
    return list(inspect.signature(value).parameters) if inspect.isroutine(value) else []


def record_fields():
    """Each field of a record, at any depth, with its JSON Schema."""
    schema = type(mlbench.load(ARCHIVE).records[0]).model_json_schema(mode="serialization")
    return {
        f"{part}.{name}": {key: item for key, item in field.items() if key not in ("title", "description")}
        for part, fields in {"Record": schema, **schema["$defs"]}.items()
        for name, field in fields["properties"].items()
    }


def as_far_as(value, earlier):
    """The value without the keys, at any depth, that an earlier release's lacks."""
    if not (isinstance(value, dict) and isinstance(earlier, dict)):
        return value
    return {key: as_far_as(item, earlier[key]) for key, item in value.items() if key in earlier}


def take():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shipped = [row.split()[0] for row in printed("list", "experiments").splitlines()[1:]]
        write_project(Path(folder))
        lines = [f"+experiment={name} {BACKENDS}" for name in shipped]
        lines += [
            f"+experiment=users backend=torch,popart batch_size=2 {each}".strip() for each in ("", *SETTINGS)
        ]
        return {
            "ids": {line: ids(line) for line in lines},
            "names": public_names(),
            "record": record_fields(),
        }


if __name__ == "__main__":
    sections = [
        f' "{name}": {{\n'
        + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
        + "\n }"
        for name, entries in take().items()
    ]
    print("{\n" + ",\n".join(sections) + "\n}")
