# @package _global_
# After the Keras call benchmarks of TensorFlow (tensorflow/python/eager/benchmarks_test.py).
description: A direct, eager call of one Dense layer as a subclassed, functional and sequential model
compile: eager
batch_size: 10
benchmarks:
  dense:
    inputs: {x: [batch_size, 10]}
    args: {units: 10}
    # The styles make the same calls to the framework, so their outputs are equal to the last bit.
    tolerance: 0
    variants:
      subclassed:
        factory:
          tf: &subclassed "mlbench.worker.keras.call_styles:Subclassed"
          jax: *subclassed
          torch: *subclassed
      functional:
        factory:
          tf: &functional "mlbench.worker.keras.call_styles:functional"
          jax: *functional
          torch: *functional
      sequential:
        factory:
          tf: &sequential "mlbench.worker.keras.call_styles:sequential"
          jax: *sequential
          torch: *sequential
