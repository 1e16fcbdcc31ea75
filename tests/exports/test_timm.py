"""timm needs a torchvision that matches torch, so `make timm` runs this in an environment of its own."""

import importlib.util
import subprocess
import sys

import pytest

from tests.exports.common import OPENVINO, ORT, TORCH
from tests.harness import check_together, definition

SAVE = """
import sys, timm
from timm.models._hub import save_for_hf
save_for_hf(timm.create_model("test_resnet", num_classes=7), sys.argv[1], safe_serialization=True)
"""


@pytest.mark.skipif(not importlib.util.find_spec("timm"), reason="run `make timm`")
def test_a_timm_model_on_every_runtime(tmp_path):
    subprocess.run([sys.executable, "-c", SAVE, tmp_path], check=True)
    outcomes = check_together(definition(str(tmp_path), kind="hub", image_size=32), [TORCH, ORT, OPENVINO])
    assert [(each.status, each.reason) for each in outcomes] == [("ok", None)] * 3
    assert {(each.verdict.against, each.evidence["out.0"].shape) for each in outcomes} == {("source", (1, 7))}


def test_without_timm_the_message_names_it(tmp_path):
    if importlib.util.find_spec("timm"):
        pytest.skip("timm is installed")
    (tmp_path / "config.json").write_text('{"architecture": "resnet18"}')
    (tmp_path / "model.safetensors").touch()
    (outcome,) = check_together(definition(str(tmp_path), kind="hub"), [ORT])
    assert outcome.status == "unavailable" and "pip install timm" in outcome.reason
