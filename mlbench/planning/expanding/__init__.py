"""A merged experiment multiplied out into comparisons of cases.

expansion      the loop: benchmarks x points of the matrix x contenders
matrix         the axes, and the points that they span
benchmarks     an entry of `benchmarks` and its variants
workloads      a benchmark at one point, resolved by its kind and given an id
contenders     the combinations of the contender settings
rules          `exclude` and `baseline`
options        the settings that say how to run
comparisons    the cases gathered by workload
unused         refusing what had no effect
"""
