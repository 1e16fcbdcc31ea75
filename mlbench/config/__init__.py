"""Experiment files and overrides in, a validated plan out. `sweep.plan` goes through these in turn:

overrides      the command line's words
shorthand      an `inline` experiment, where they name `subjects` such as a model
library        the config folders, whose files `reading/` turns into plain data
hydra_loader   which files make up an experiment, according to Hydra
composition    one composition for each choice of config groups
experiment     a composition's files and overrides, merged
expanding/     its benchmarks, matrix and contenders, multiplied out into comparisons

`language/` reads the values: settings, names and inputs.
`display` is `--cfg`, and `schema` is `mlbench schema`.
"""
