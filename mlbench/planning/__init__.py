"""Making comparisons for the engine, whoever asks: an experiment file, the doctor or a test.

make_comparison(make_workload("square", {None: definition}), [Contender({"backend": "jax"}), ...])
"""
