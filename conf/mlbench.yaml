# The primary config: every setting at its default. docs/settings.md explains them.
defaults:
  - _self_
  - backend: all
  - ipu: default
  - measure: default

# These tell contenders apart.
compile: auto
dtype: float32
tf32: false
device: cpu
threads: null
layout: native
python: null
tag: null
variant: null
view: false
onednn: null
rnn_impl: null
shards: 1
batches_per_step: 1
cache: warm

# These are part of the workload.
mode: infer
batch_size: null
num_samples: null
loop: step
optimizer: sgd
seed: 0

# These say how to run.
only: null
baseline: null
steps: null
timeout: 600
profile: false
out: null
max_flops: null
max_cases: 100_000
max_bytes: 274_877_906_944  # 256 GiB
