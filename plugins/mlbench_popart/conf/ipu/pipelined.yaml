# Pipelines the shards. It needs shards=2 or more.
pipeline: true
