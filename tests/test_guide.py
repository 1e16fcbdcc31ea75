"""The guide, followed as written. Only the models, the time spent and the size of the slowdown differ."""

import re

import pytest

from docs.transcripts import GUIDE, TASKS, Reader, commands

BRIEFLY = "{seconds: 0.02, warmup_seconds: 0.02, processes: %d}"
# What is added to a command that starts like this, so that it takes seconds and suits the tiny models.
ADDED = {
    "mlbench tune": "compile=eager,graph threads=1",
    "mlbench llm:": "args.prompt_tokens=8 args.new_tokens=2",
    "mlbench +experiment=gate rev=main,": "measure=thorough",
    "mlbench bisect": "--threshold 200%",
}
# Lines that depend on no timing and no machine: the count of statuses, the verdicts and a failure's heading.
FIXED = re.compile(
    r"^(?:\d+ cases: .*|\d+ matched, .*|Regression: .*|(?:mismatch|unsupported)  .*|\d)$", re.M
)


@pytest.fixture(scope="module")
def reader(tmp_path_factory, hub_models, language_models):
    # No noise can hide a commit that sleeps.
    slower = GUIDE.replace("/x**3/", '/(__import__("time").sleep(0.01) or x**3)/')
    reader = Reader(tmp_path_factory.mktemp("guide"), slower)
    for preset, processes in {"default": 1, "thorough": 5}.items():
        reader.save(f"conf/measure/{preset}.yaml", BRIEFLY % processes)
    # A folder is found before a model on the hub of the same name.
    for name, model in {
        "sentence-transformers/all-MiniLM-L6-v2": hub_models / "bert",
        "HuggingFaceTB/SmolLM2-135M-Instruct": language_models / "llama",
    }.items():
        (reader.folder / name).parent.mkdir()
        (reader.folder / name).symlink_to(model)
    return reader


@pytest.mark.parametrize("task", TASKS)
def test_a_task_opens_with_a_command_and_its_output(task):
    assert TASKS[task].startswith("\n```console\n$ ")
    assert any(FIXED.search(shown) for _, shown in commands(TASKS[task].partition("\n```\n")[0] + "\n```"))


@pytest.mark.parametrize("task", TASKS)
def test_a_task_works_as_written(task, reader):
    steps = list(commands(TASKS[task]))
    for (command, shown), (following, _) in zip(steps, [*steps[1:], ("", "")], strict=True):
        more = next((words for start, words in ADDED.items() if command.startswith(start)), "")
        ended = reader.types(f"{command} {more}")
        printed = ended.stdout + ended.stderr
        assert ended.returncode == 0 or following == "echo $?", printed
        assert "Traceback" not in printed, printed
        assert set(FIXED.findall(shown)) <= set(ended.stdout.splitlines()), printed
