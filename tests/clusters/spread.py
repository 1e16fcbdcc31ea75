"""Run one sweep through the launcher that the arguments name, and hold it against a local run."""

import subprocess
import sys

import mlbench

SWEEP = ["+experiment=conv_sweep", "backend=numpy", "tag=a,b", "measure=quick"]

subprocess.run([sys.executable, "-m", "mlbench", *SWEEP, *sys.argv[1:], "out=spread"], check=True)
spread, local = mlbench.load("spread").records, mlbench.run([*SWEEP, "out=local"]).records

assert sorted(record.id for record in spread) == sorted(record.id for record in local)
assert all(record.status == "ok" and record.node for record in spread)
print(f"{len(spread)} cases ran through the launcher, with the ids of a local run.")
