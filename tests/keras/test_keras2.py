"""Files in the layout of TensorFlow 2.15, made by rewriting those of Keras 3."""

import json
import zipfile

import numpy as np
import pytest

from mlbench.kinds.keras_file import keras2, reading
from mlbench.kinds.shared.signature import Unsuitable
from tests.harness import check, definition


def downgrade(saved):
    name, config = saved.get("class_name"), saved.get("config")
    if name == "DTypePolicy":
        return saved | {"module": "keras.mixed_precision", "class_name": "Policy"}
    if name == "InputLayer":
        kept = {key: config[key] for key in ("dtype", "sparse", "name")}
        saved["config"] = kept | {"batch_input_shape": config["batch_shape"], "ragged": False}
    if name == "Functional":
        saved["module"] = "keras.src.engine.functional"
        kinds = {layer["name"]: layer["class_name"] for layer in config["layers"]}
        # It counts a nested model's calls from 1. Keras 3 does so only for a functional one's outputs.
        inner = keras2._references([layer["inbound_nodes"] for layer in config["layers"]])
        for reference in inner:
            reference[1] += kinds[reference[0]] in ("Functional", "Sequential")
        for reference in keras2._references(config["output_layers"]):
            reference[1] += kinds[reference[0]] == "Sequential"
    if name == "Dense":
        config["batch_input_shape"] = saved["build_config"]["input_shape"]
    if name == "Lambda":
        config.update(function=[config["function"]["config"]["code"], None, None], function_type="lambda")
    if "inbound_nodes" in saved:
        calls = ([arg["config"]["keras_history"] for arg in node["args"]] for node in saved["inbound_nodes"])
        saved["inbound_nodes"] = [[[*source, {}] for source in call] for call in calls]
    return saved


def rewritten(path, folder):
    with zipfile.ZipFile(path) as new, zipfile.ZipFile(folder / path.name, "w") as old:
        old.writestr("config.json", json.dumps(json.loads(new.read("config.json"), object_hook=downgrade)))
        old.writestr("metadata.json", json.dumps({"keras_version": "2.15.0"}))
        old.writestr("model.weights.h5", new.read("model.weights.h5"))
    return folder / path.name


@pytest.mark.parametrize("name", ["dense.keras", "two.keras", "nested.keras"])
def test_it_computes_what_the_keras_3_file_does(keras_models, tmp_path, name):
    new, old = keras_models / name, rewritten(keras_models / name, tmp_path)
    assert reading.read(old) == reading.read(new)
    assert keras2.upgraded(str(new), str(tmp_path)) == str(new)
    expected, found = (check(definition(str(path), kind="file"), "jax") for path in (new, old))
    assert found.status == "ok", found.reason
    np.testing.assert_equal(found.evidence, expected.evidence)


def test_its_lambdas_are_refused_too(keras_models, tmp_path):
    with pytest.raises(Unsuitable, match="lambda, which mlbench does not run"):
        reading.read(rewritten(keras_models / "lambda.keras", tmp_path))
