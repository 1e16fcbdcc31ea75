"""What `mlbench --help` prints."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from mlbench.cli import flags
from mlbench.cli.text import columns
from mlbench.planning.library import Library
from mlbench.reporting.text import printable

WIDTH = 80
SETTINGS = (
    ("backend=tf,jax", "contenders; so are compile, dtype, device, threads, layout,"),
    ("", "python, tag and variant. The first value is the baseline"),
    ("mode=infer,grad", "workloads; so are batch_size, args.NAME and your own names"),
    ("only='conv*'", "pick benchmarks; max_flops=1e10 leaves out the large ones"),
    ("measure=quick", "how long to time"),
    ("out=FOLDER", "where the archive goes"),
)


def text(commands: Sequence[tuple[str, str]], config_dirs: Sequence[Path]) -> str:
    library = Library(config_dirs)
    groups = [
        textwrap.fill(
            printable(f"{group}: {', '.join(library.options(group))}"),
            WIDTH,
            initial_indent="  ",
            subsequent_indent="    ",
        )
        for group in ("experiment", "backend", "measure", "ipu")
    ]
    sections = (
        "Benchmark machine-learning frameworks against each other, with checked outputs.",
        "usage: mlbench +experiment=NAME [KEY=VALUE,VALUE ...]    run a sweep\n"
        "       mlbench COMMAND [--help] ...",
        "example: mlbench +experiment=conv_sweep backend=tf,jax -m",
        f"commands:\n{columns(commands, '  ')}",
        f"overrides, in Hydra's syntax (--cfg prints every setting):\n{columns(SETTINGS, '  ')}",
        "config groups:\n" + "\n".join(groups),
        f"flags:\n{columns(flags.FLAGS, '  ')}",
    )
    return "\n\n".join(sections)
