# @package _global_
# The families follow TensorFlow's eager benchmarks (tensorflow/python/eager/benchmarks_test.py).
description: The cost of one call on tiny tensors, at each level of a framework's API, with NumPy as the floor
benchmarks:
  create_float32:
    micro: &create
      tf: mlbench_tf.micro:create
      jax: mlbench_jax.micro:create
      torch: mlbench_torch.micro:create
      paddle: mlbench_paddle.micro:create
      numpy: mlbench_numpy.micro:create
    args: {element: float32}
    variants: &sources
      from_list: {args: {source: list}}
      from_array: {args: {source: array}}
  create_int32:
    micro: *create
    args: {element: int32}
    variants: *sources

  multiply:
    micro:
      tf: mlbench_tf.micro:multiply
      jax: mlbench_jax.micro:multiply
      torch: mlbench_torch.micro:multiply
      paddle: mlbench_paddle.micro:multiply
      numpy: mlbench_numpy.micro:multiply
    variants:
      function: {args: {level: function}}
      operator: {args: {level: operator}}
      raw_op:
        micro:
          tf: mlbench_tf.micro:multiply
          jax: mlbench_jax.micro:multiply
          torch: mlbench_torch.micro:multiply
        args: {level: raw_op}

  identity:
    micro:
      tf: mlbench_tf.micro:identity
      jax: mlbench_jax.micro:identity
      torch: mlbench_torch.micro:identity
      paddle: mlbench_paddle.micro:identity
      numpy: mlbench_numpy.micro:identity
    variants:
      function: {}
      raw_op:
        micro:
          tf: mlbench_tf.micro:identity
          torch: mlbench_torch.micro:identity
        args: {level: raw_op}
      taped:
        micro:
          tf: mlbench_tf.micro:identity
          torch: mlbench_torch.micro:identity
          paddle: mlbench_paddle.micro:identity
        args: {taped: true}
  identity_of_int:
    micro:
      tf: mlbench_tf.micro:identity_of_int
      jax: mlbench_jax.micro:identity_of_int
      numpy: mlbench_numpy.micro:identity_of_int

  gradient:
    micro:
      tf: mlbench_tf.micro:gradient
      jax: mlbench_jax.micro:gradient
      torch: mlbench_torch.micro:gradient
      paddle: mlbench_paddle.micro:gradient
    variants:
      of_identity: {args: {of: identity}}
      of_argument: {args: {of: argument}}
  empty_tape:
    micro:
      tf: mlbench_tf.micro:empty_tape
      torch: mlbench_torch.micro:empty_tape
      paddle: mlbench_paddle.micro:empty_tape

  matmul_2x2:
    micro: &matmul
      tf: mlbench_tf.micro:matmul
      jax: mlbench_jax.micro:matmul
      torch: mlbench_torch.micro:matmul
      paddle: mlbench_paddle.micro:matmul
      numpy: mlbench_numpy.micro:matmul
    args: {shape: [2, 2]}
    variants: &levels
      function: {args: {level: function}}
      operator: {args: {level: operator}}
      raw_op:
        micro:
          tf: mlbench_tf.micro:matmul
          jax: mlbench_jax.micro:matmul
          torch: mlbench_torch.micro:matmul
        args: {level: raw_op}
      async:
        micro: {tf: "mlbench_tf.micro:matmul"}
        args: {level: function, asynchronous: true}
      compiled:
        micro:
          tf: mlbench_tf.micro:compiled_matmul
          jax: mlbench_jax.micro:compiled_matmul
          torch: mlbench_torch.micro:compiled_matmul
          paddle: mlbench_paddle.micro:compiled_matmul
      compiled_async:
        micro: {tf: "mlbench_tf.micro:compiled_matmul"}
        args: {asynchronous: true}
  matmul_100x784:
    micro: *matmul
    args: {shape: [100, 784]}
    variants: *levels
  matmul_gradient_2x2:
    args: {shape: [2, 2]}
    variants:
      function:
        micro:
          tf: mlbench_tf.micro:matmul_gradient
          jax: mlbench_jax.micro:matmul_gradient
          torch: mlbench_torch.micro:matmul_gradient
          paddle: mlbench_paddle.micro:matmul_gradient
      compiled:
        micro:
          tf: mlbench_tf.micro:compiled_matmul_gradient
          jax: mlbench_jax.micro:compiled_matmul_gradient
          torch: mlbench_torch.micro:compiled_matmul_gradient
          paddle: mlbench_paddle.micro:compiled_matmul_gradient
      compiled_async:
        micro: {tf: "mlbench_tf.micro:compiled_matmul_gradient"}
        args: {asynchronous: true}

  # torch.compile makes no graph of an empty function. On numpy this is a plain Python call.
  dispatch:
    micro:
      tf: mlbench_tf.micro:dispatch
      jax: mlbench_jax.micro:dispatch
      paddle: mlbench_paddle.micro:dispatch
      numpy: mlbench_numpy.micro:dispatch
    variants:
      positional: {}
      keywords: {args: {keywords: true}}
      signature:
        micro: &compilers
          tf: mlbench_tf.micro:dispatch
          jax: mlbench_jax.micro:dispatch
          paddle: mlbench_paddle.micro:dispatch
        args: {signature: true}
      signature_keywords:
        micro: *compilers
        args: {signature: true, keywords: true}

  # In torch and paddle a parameter is a tensor, and there is nothing to read.
  variable_read:
    args: {shape: [2, 2]}
    variants:
      plain:
        micro:
          tf: mlbench_tf.micro:variable_read
          jax: mlbench_jax.micro:variable_read
      taped:
        micro: {tf: "mlbench_tf.micro:variable_read"}
        args: {taped: true}
  variable_matmul:
    micro:
      tf: mlbench_tf.micro:variable_matmul
      torch: mlbench_torch.micro:variable_matmul
      paddle: mlbench_paddle.micro:variable_matmul
    args: {shape: [2, 2]}
    variants:
      plain: {}
      taped: {args: {taped: true}}
