from docs import commands
from mlbench.cli import arguments


def test_the_page_of_commands_is_current():
    assert commands.updated() == commands.PAGE.read_text(encoding="utf-8"), "run `make docs`"


def test_the_page_has_every_flag_that_a_commands_help_names():
    sections = {text.partition("\n")[0]: text for text in commands.generated().split("## ")}
    for name, parser in arguments.parsers()[1].items():
        text = sections[name] + sections["Flags for sweeps"]
        assert [flag for flag in arguments.flags(parser) if flag not in f"{text} --help"] == []
