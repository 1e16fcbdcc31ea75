# @package _global_
# tf.function(jit_compile=True)
backend: tf
compile: jit
