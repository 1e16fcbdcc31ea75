"""A causal language model, timed in its two phases on tokens that every contender is fed alike."""

# The metric with the bytes of weights and cache that one step of decoding reads.
STEP_BYTES = "bytes_per_step"
