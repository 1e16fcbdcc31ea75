"""Hydra in, validated plain cases out. Start at `sweep.plan`, which goes through these in turn:

overrides      the command line's words
library        the config folders, whose files `reading/` turns into plain data
composer       Hydra's say on which files make up an experiment
composing      one composition for each choice of config groups
experiment     a composition's files and overrides, merged
expanding/     its benchmarks, matrix and contenders, multiplied out into cases

`language/` holds what they all need to know of settings, names and inputs.
`display` is `--cfg`, and `schema` is `mlbench schema`.
"""
