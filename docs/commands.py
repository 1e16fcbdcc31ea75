"""Rewrites the manual's list of commands from the command line's parser. `make docs` runs it."""

import argparse
from pathlib import Path

from mlbench.cli import arguments

PAGE = Path(__file__).with_name("reference") / "commands.md"
MARKER = "<!-- The rest of this page is written by docs/commands.py. -->\n"


def actions(parser):
    """argparse's own formatting changes between Pythons, so only what the parser was told is used."""
    return [each for each in parser._actions if each.dest != "help" and each.help != argparse.SUPPRESS]


def spelling(action):
    value = "" if action.nargs == 0 else action.metavar or "|".join(action.choices)
    value = {"?": f"[{value}]", "*": f"[{value} ...]"}.get(action.nargs, value)
    return f"{', '.join(action.option_strings)} {value}".strip()


def table(rows, *headings):
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in rows]
    return [f"| {line} |" for line in (" | ".join(headings), "--- | ---", *lines)] + [""] if rows else []


def options(listed):
    rows = [(f"`{spelling(action)}`", action.help.replace("%%", "%")) for action in listed]
    return table(rows, "argument", "meaning")


def generated():
    shared = actions(arguments.sweep_flags())
    lines, sweeping = [], []
    for name, parser in arguments.parsers()[1].items():
        own = actions(parser)
        if {each.dest for each in shared} <= {each.dest for each in own}:
            own = [each for each in own if each.dest not in {flag.dest for flag in shared}]
            sweeping.append(f"`{name}`")
        lines += [f"## {name}", "", parser.description, "", *options(own)]
    lines += ["## Flags for sweeps", "", f"These go anywhere among the words of {', '.join(sweeping)}.", ""]
    lines += [*options(shared), "Hydra's other flags are refused.", ""]
    refused = [(f"`{', '.join(flags)}`", advice) for flags, advice in arguments.HYDRA_FLAGS.items()]
    return "\n".join([*lines, *table(refused, "flag", "instead")])


def updated():
    written, _ = PAGE.read_text(encoding="utf-8").split(MARKER)
    return f"{written}{MARKER}\n{generated()}"


if __name__ == "__main__":
    PAGE.write_text(updated(), encoding="utf-8")
