"""The commands that read an archive: `show`, `report`, `export`, `compare` and `pack`."""

import gc
import sys
from argparse import Namespace

from mlbench.cli.process import ended_like_ctrl_c
from mlbench.cli.terminal import console
from mlbench.errors import ConfigError, MlbenchError
from mlbench.reporting import exports, files, findings, page, verdicts
from mlbench.reporting.console import show
from mlbench.reporting.text import plain
from mlbench.results import gate
from mlbench.results.archive import Archive, load
from mlbench.results.bisection import Bisection
from mlbench.results.packing import pack


def show_command(options: Namespace) -> int:
    # Records hold no cycles, and looking for some takes a fifth of the time on a large archive.
    gc.disable()
    try:
        show(load(options.archive), console())
    finally:
        gc.enable()
    return 0


def report_command(options: Namespace) -> int:
    archive = load(options.archive)
    source = archive.path
    target = options.output or (source / "report.html" if source.is_dir() else source.with_suffix(".html"))
    files.check_page(target)
    files.check(target, source, options.force or page.is_report_of(target, archive))
    files.write(target, page.render(archive, _bisection(archive)).encode())
    print(f"Wrote {plain(target)}")
    return 0


def _bisection(archive: Archive) -> Bisection | None:
    """What it found, if the archive is of a bisection that has finished."""
    # This imports the engine, which `show` and `compare` do without.
    from mlbench.cli.plot import OnlyReading
    from mlbench.sweeps.bisection import running

    try:
        return running.run(archive.path, OnlyReading(archive.path)) if running.is_bisection(archive) else None
    except MlbenchError as error:
        print(f"The report will not say what the bisection found. {plain(error)}", file=sys.stderr)
        return None


def export_command(options: Namespace) -> int:
    target = options.output
    form = options.format or (exports.SUFFIXES.get(target.suffix.lower()) if target else "csv")
    if form is None:
        raise ConfigError(f"{target}: end the name in {', '.join(exports.SUFFIXES)}, or give --format.")
    if form == "parquet" and target is None:
        raise ConfigError("Parquet is not text. Name a file for it, as in --output results.parquet.")
    archive = load(options.archive)
    for problem in findings.problems(archive):
        print(f"Incomplete: {problem}", file=sys.stderr)
    if target is None:
        sys.stdout.buffer.write(exports.FORMATS[form](archive))
    else:
        files.check(target, archive.path, options.force)
        files.write(target, exports.FORMATS[form](archive))
        print(f"Wrote {plain(target)}")
    return 0


def compare_command(options: Namespace) -> int:
    if (options.new is None) == (options.by is None):
        raise ConfigError("compare takes two archives (OLD NEW), or one archive and --by KEY.")
    threshold = gate.DEFAULT_THRESHOLD if options.threshold is None else options.threshold
    rules = threshold, options.strict, tuple(dict.fromkeys(options.metric or gate.DEFAULT_METRICS))
    if options.by is not None:
        result = gate.within(load(options.archive), options.by, *rules)
    else:
        result = gate.across(load(options.archive), load(options.new), *rules)
    if options.format == "table":
        verdicts.show(result, console())
    else:
        render = verdicts.as_json if options.format == "json" else verdicts.as_markdown
        sys.stdout.buffer.write(render(result).encode())
    return result.outcome.value


def pack_command(options: Namespace) -> int:
    with ended_like_ctrl_c():
        packed = pack(load(options.archive), options.output)
    console().print(str(packed), soft_wrap=True)
    return 0
