"""`mlbench cache`."""

import textwrap
from argparse import Namespace
from datetime import datetime

from mlbench.cli.arguments import CACHE_ACTIONS
from mlbench.cli.terminal import columns
from mlbench.core import builds, housekeeping
from mlbench.errors import ConfigError, unknown
from mlbench.reporting import figures
from mlbench.reporting.text import counted, plain

LONGEST_DESCRIPTION = 90


def cache_command(options: Namespace) -> int:
    if options.action not in CACHE_ACTIONS:
        raise ConfigError(unknown("action", options.action, CACHE_ACTIONS))
    everything = housekeeping.entries()
    chosen = everything
    if options.names:
        for name in options.names:
            if not any(entry.matches(name) for entry in everything):
                raise ConfigError(f"nothing in the cache matches {name!r}; `mlbench cache` lists it")
        chosen = [entry for entry in everything if any(map(entry.matches, options.names))]
    return (_list if options.action == "list" else _clear)(chosen)


def _list(entries: list[housekeeping.Entry]) -> int:
    rows = [
        (
            entry.name,
            figures.size(housekeeping.size([entry])),
            f"{datetime.fromtimestamp(entry.folder.stat().st_mtime):%Y-%m-%d}",
            textwrap.shorten(plain(entry.description), LONGEST_DESCRIPTION, placeholder=" ..."),
        )
        for entry in entries
    ]
    if rows:
        print(columns([("name", "size", "made", "what"), *rows], ""), end="\n\n")
    folder = plain(builds.cache_folder().parent)
    if entries:
        total = figures.size(housekeeping.size(entries))
        print(f"{total} in {folder}, with shared files counted once. `mlbench cache clear` removes entries.")
    else:
        print(f"Nothing in {folder}.")
    return 0


def _clear(entries: list[housekeeping.Entry]) -> int:
    busy = [entry.name for entry in entries if not housekeeping.remove(entry)]
    print(f"Removed {counted(len(entries) - len(busy), 'item')} from the cache.")
    if busy:
        print(f"Not removed, since another mlbench process is building them: {', '.join(busy)}")
    return 0
