"""A merged experiment, multiplied out into the workloads and contenders that `mlbench.planning` takes.

expansion      the loop: benchmarks x points of the matrix x contenders
matrix         the axes, and the points that they span
benchmarks     an entry of `benchmarks` and its variants
workloads      a benchmark at one point, and its size
contenders     the combinations of the contender settings
rules          `exclude` and `baseline`
options        the settings that say how to run
drafts         the contenders collected for each workload
unused         refusing what had no effect
"""
