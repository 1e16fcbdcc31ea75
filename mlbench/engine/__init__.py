"""Running a comparison. `engine.Engine` leads through the rest:

staging       each case's inputs and job
replicates    one fresh process after another, of each case
turns         timing those processes in turn
checks        handing the first processes' results to `mlbench.checking`
calibration   the cost of an empty call, and the roofline
recording     the records

`run` is the state of one case, `workers/` holds the processes, and `host/` knows the machine.
"""
