"""`mlbench completion SHELL`: a script that asks mlbench what may follow the words typed so far."""

import argparse
import re
import sys

from mlbench.cli import arguments
from mlbench.config.library import Library
from mlbench.errors import ConfigError

BASH = r"""_mlbench() {
    local line=${COMP_LINE:0:COMP_POINT} candidate
    local word=${line##*[[:space:]]}
    # Bash replaces only what follows the last = or : of the word.
    local kept=${word%"${word##*[$COMP_WORDBREAKS]}"}
    COMPREPLY=()
    while IFS= read -r candidate; do
        COMPREPLY+=("${candidate#"$kept"}")
        [[ $candidate == *=* ]] && compopt -o nospace 2>/dev/null
    done < <("$1" completion --line "$line" 2>/dev/null)
    return 0
}
complete -o default -F _mlbench mlbench"""

ZSH = r"""_mlbench() {
    local -a found
    found=(${(f)"$(${words[1]} completion --line "${words[1,CURRENT]}" 2>/dev/null)"})
    (( $#found )) || { _files; return }
    compadd -S '' -- ${(M)found:#*=*}
    compadd -- ${found:#*=*}
}
compdef _mlbench mlbench"""

FISH = """complete -c mlbench -a '(mlbench completion --line (commandline -cp) 2>/dev/null)'"""

SCRIPTS = {"bash": BASH, "zsh": ZSH, "fish": FISH}


def completion_command(given: argparse.Namespace) -> int:
    if (given.shell is None) == (given.line is None):
        raise ConfigError(f"completion takes the name of a shell: {', '.join(SCRIPTS)}")
    if given.shell:
        print(SCRIPTS[given.shell])
    else:
        sys.stdout.writelines(f"{word}\n" for word in candidates(given.line))
    return 0


def candidates(line: str) -> list[str]:
    """The whole words that the last word of `line` may become. With none, the shell offers file names."""
    _, *before, word = re.split(r"\s+", line.lstrip()) if " " in line.lstrip() else ["", ""]
    # A shell takes what is offered as typed, so a name with shell syntax in it is left out.
    return [
        each for each in _words(before, word) if each.startswith(word) and re.fullmatch(r"[\w+=,./-]+", each)
    ]


def _words(before: list[str], word: str) -> list[str]:
    commands = list(arguments.parsers()[1])
    if before[:1] == ["compare"] and before[-1] == "--metric":
        *typed_metrics, _ = word.split(",")
        return [",".join([*typed_metrics, name]) for name in arguments.METRICS if name not in typed_metrics]
    if before and before[0] in commands and before[0] not in ("plan", "run", "bisect", "tune"):
        choices = {"list": arguments.TOPICS, "completion": SCRIPTS, "cache": arguments.CACHE_ACTIONS}
        return list(choices.get(before[0], ())) if len(before) == 1 else []
    if before[-1:] in (["-c"], ["--cfg"]):
        return list(arguments.CONFIG_PARTS)
    if before[-1:] in (["-cd"], ["--config-dir"]):
        return []
    if word.startswith("-"):
        return [*arguments.flags(arguments.sweep_flags()), "--help"]
    library = Library()
    key, equals, typed = word.partition("=")
    if equals:
        start = word.removesuffix(typed.rpartition(",")[2])
        values = _values(key.lstrip("+"), before, library)
        return [start + value for value in values if value not in typed.split(",")[:-1]]

    from mlbench.core import catalog

    own = [name for section in ("params", "matrix") for name in _section(section, before, library)]
    keys = dict.fromkeys(["+experiment", *catalog.TYPES, *catalog.PRESETS, *own])
    return [*([] if before else commands), *(f"{key}=" for key in keys if key != "exclude")]


def _values(key: str, before: list[str], library: Library) -> list[str]:
    if key == "only":
        return _section("benchmarks", before, library)
    if key != "backend" and key in library.shipped_groups():
        return library.options(key)
    from mlbench.core import catalog

    known = catalog.suggestions("backend" if key == "baseline" else key) if key in catalog.ROWS else ()
    presets = library.options(key) if key in catalog.PRESETS else []
    return list(dict.fromkeys([*(each for each in known if each != catalog.ALL), *presets]))


def _section(section: str, before: list[str], library: Library) -> list[str]:
    """The keys of one section of the experiments that are named on the line."""
    names = [word.partition("=")[2] for word in before if word.lstrip("+").startswith("experiment=")]
    found: list[str] = []
    for name in ",".join(names).split(","):
        try:
            path = library.find(f"experiment/{name}")
            keys = library.read(path).data.get(section) if path else None
        except ConfigError:
            # Running the command will say what is wrong with the file.
            continue
        found += keys if isinstance(keys, dict) else ()
    return found
