from itertools import repeat

import paddle
import paddle.nn.functional as F

from bench.by_hand import RATE, normal, resnet18_arrays, resnet18_features

use_threads = paddle.base.core.set_num_threads


def matmul(size):
    def loop(calls, x=paddle.to_tensor(normal(size, size)), y=paddle.to_tensor(normal(size, size))):  # noqa: B008
        product = paddle.matmul
        with paddle.no_grad():
            for _ in repeat(None, calls):
                product(x, y)

    return loop


def resnet18():
    def parameter(array):
        start = paddle.nn.initializer.Assign(array)
        return paddle.create_parameter(array.shape, "float32", default_initializer=start)

    def conv_norm(x, w, scale, bias, mean, variance, stride):
        return F.batch_norm(F.conv2d(x, w, None, stride, w.shape[2] // 2), mean, variance, scale, bias, True)

    images, labels, convs, head = resnet18_arrays(channels_last=False)
    images, labels = paddle.to_tensor(images), paddle.to_tensor(labels)
    *convs, (w, b) = groups = [[parameter(array) for array in group] for group in (*convs, head)]
    optimizer = paddle.optimizer.SGD(RATE, [weight for group in groups for weight in group])
    convs = [[*group, paddle.zeros(group[1].shape), paddle.ones(group[1].shape)] for group in convs]

    def loop(calls):
        for _ in repeat(None, calls):
            x = resnet18_features(images, convs, conv_norm, F.relu, lambda x: F.max_pool2d(x, 3, 2, 1))
            F.cross_entropy(F.linear(x.mean((2, 3)), w, b), labels).backward()
            optimizer.step()
            optimizer.clear_grad(set_to_zero=False)

    return loop
