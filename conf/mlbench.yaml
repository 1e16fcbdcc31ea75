# The primary config. Every setting's default is added to it from the table: `mlbench --cfg job` prints them.
defaults:
  - _self_
  - backend: all
