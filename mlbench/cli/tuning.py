"""`mlbench tune`."""

import sys
from argparse import Namespace

from mlbench.cli import config
from mlbench.cli.log import Log
from mlbench.cli.process import ended_like_ctrl_c
from mlbench.cli.progress import short
from mlbench.cli.sweeps import announce, command_line, say_where
from mlbench.cli.terminal import console
from mlbench.core.plan import Comparison
from mlbench.errors import INTERRUPTED
from mlbench.reporting import grid
from mlbench.reporting import tuning as report
from mlbench.reporting.text import counted, printable
from mlbench.results import writing
from mlbench.results.archive import load
from mlbench.results.records import Record
from mlbench.results.tuning import Goal
from mlbench.sweeps.tuning import running, space
from mlbench.sweeps.tuning.clock import Clock
from mlbench.sweeps.tuning.concluding import TOO_SMALL
from mlbench.sweeps.tuning.handing_over import hand_over

RESULT = "tune.json"
FIRST = "building, checking and timing each contender once"
CACHED = "Exports and downloads are cached, so the next run gets further."


def tune_command(options: Namespace) -> int:
    if options.cfg or options.package:
        return config.show(options)
    goal = Goal(options.goal == "throughput", options.max_p99, options.max_memory)
    sweep = space.planned(options.overrides, options.config_dir, goal)
    announce(sweep)
    flags = [f"--budget={options.budget:g}s", f"--goal={options.goal}"]
    flags += [f"--max-p99={goal.max_p99 * 1000:g}ms"] if goal.max_p99 else []
    flags += [f"--max-memory={goal.max_memory / 1e6:.12g}MB"] if goal.max_memory else []
    assignment = running.begin(sweep, command_line(options, "tune", *flags))
    clock = Clock(options.started, options.budget, len(sweep.plan.comparisons))
    display, folder = Display(), short(assignment.archive)
    try:
        with ended_like_ctrl_c():
            answers = running.Tuning(sweep.plan, assignment, goal, clock, display).run()
    except KeyboardInterrupt:
        display.say(f"Interrupted. What was timed is in {folder}. {CACHED}")
        return INTERRUPTED
    display.status("")
    hand_over(answers, sweep.plan, folder)
    archive = load(folder)
    as_json = report.as_json(answers, goal, archive)
    with writing.errors(folder):
        writing.replace(folder / RESULT, as_json.rstrip())
    if options.format == "json":
        sys.stdout.write(as_json)
    else:
        grid.write(report.lines(answers, goal, archive, grid.room(console())), console())
    rest = console(stderr=options.format == "json")
    rest.print(f"Archive: {printable(str(folder))}", soft_wrap=True)
    say_where(folder, sweep, rest)
    if any(TOO_SMALL in (answer.problem or "") for answer in answers):
        console(stderr=True).print(f"A budget of {options.budget:g} s is too small: raise --budget. {CACHED}")
    return 0 if all(answer.winner for answer in answers) else 1


class Display(Log, running.Watcher):
    def starting(self, comparison: Comparison, confirming: bool) -> None:
        self._title, self._confirming = report.title(comparison.benchmark, comparison.axes), confirming
        afresh = f"timing {counted(len(comparison.cases), 'finalist')} again"
        self.say(f"{self._title}: {afresh if confirming else FIRST}")

    def raced(self, records: list[Record], going: int) -> None:
        done = max(len(record.samples) for record in records)
        if done == 1 and not self._confirming:
            timed = sum(record.status == "ok" for record in records)
            self.say(
                f"{self._title}: {timed} of {len(records)} have a rough time, and {going} need more rounds"
            )
        self.status(f"Round {done + 1}, with {counted(going, 'contender')} left")
