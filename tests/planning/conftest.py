import textwrap

import pytest

from mlbench.cli.main import main
from mlbench.config.sweep import plan
from mlbench.errors import ConfigError


class Project:
    """An empty working directory, in which mlbench is called without a new process."""

    def __init__(self, folder, capsys):
        self.folder = folder
        self.capsys = capsys

    def write(self, content, name="experiment/mine.yaml", under="conf"):
        path = self.folder / under / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
        )
        return path

    def sweep(self, *overrides):
        named = any(word.lstrip("+").startswith("experiment=") for word in overrides)
        return plan([*([] if named else ["+experiment=mine"]), *overrides])

    def comparisons(self, *overrides):
        return self.sweep(*overrides).plan.comparisons

    def cases(self, *overrides):
        return self.sweep(*overrides).plan.cases

    def ids(self, *overrides):
        return [case.id for case in self.cases(*overrides)]

    def shapes(self, *overrides):
        return [each.cases[0].definition.inputs["x"].shape for each in self.comparisons(*overrides)]

    def error(self, *overrides):
        with pytest.raises(ConfigError) as caught:
            self.sweep(*overrides)
        return str(caught.value)

    def types(self, *words, status=0):
        """What a command prints: to stdout if it succeeds, else to stderr."""
        found = main(list(map(str, words)))
        out, err = self.capsys.readouterr()
        assert found == status, out + err
        assert not (out if status else err)
        return err if status else out


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, capsys)
