from itertools import repeat

import tensorflow as tf

from bench.by_hand import RATE, normal, resnet18_arrays, resnet18_features

use_threads = tf.config.threading.set_intra_op_parallelism_threads


def matmul(size):
    x, y = tf.constant(normal(size, size)), tf.constant(normal(size, size))
    product = tf.function(lambda x, y: tf.matmul(x, y))

    def loop(calls):
        for _ in repeat(None, calls):
            product(x, y)

    return loop


def resnet18():
    def conv_norm(x, w, scale, bias, stride):
        return tf.compat.v1.nn.fused_batch_norm(tf.nn.conv2d(x, w, stride, "SAME"), scale, bias)[0]

    images, labels, convs, head = resnet18_arrays(channels_last=True)
    images, labels = tf.constant(images), tf.constant(labels)
    *convs, (w, b) = groups = tf.nest.map_structure(tf.Variable, [*convs, head])
    weights = tf.nest.flatten(groups)

    @tf.function
    def step(images, labels):
        with tf.GradientTape() as tape:
            x = resnet18_features(
                images, convs, conv_norm, tf.nn.relu, lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME")
            )
            logits = tf.nn.bias_add(tf.matmul(tf.reduce_mean(x, (1, 2)), w), b)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            tf.raw_ops.ResourceApplyGradientDescent(var=weight.handle, alpha=RATE, delta=gradient)
        return loss

    def loop(calls):
        for _ in repeat(None, calls):
            step(images, labels)

    return loop
