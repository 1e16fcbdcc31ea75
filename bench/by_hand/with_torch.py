import timeit
from itertools import repeat

import torch
import torch.nn.functional as F

from bench.by_hand import RATE, hub_models, normal, resnet18_arrays, resnet18_features

use_threads = torch.set_num_threads


def matmul(size):
    with torch.inference_mode():
        x, y, product = torch.tensor(normal(size, size)), torch.tensor(normal(size, size)), torch.matmul

    def loop(calls, x=x, y=y, product=product):
        with torch.inference_mode():
            for _ in repeat(None, calls):
                product(x, y)

    return loop


def matmul_2x2():
    return timeit.Timer(
        "matmul(x, x)", globals={"matmul": torch.matmul, "x": torch.tensor(normal(2, 2))}
    ).timeit


def resnet18():
    def tensor(array):
        order = torch.channels_last if array.ndim == 4 else torch.contiguous_format
        return torch.tensor(array).contiguous(memory_format=order)

    def conv_norm(x, w, scale, bias, stride):
        return F.batch_norm(F.conv2d(x, w, None, stride, w.shape[2] // 2), None, None, scale, bias, True)

    images, labels, convs, head = resnet18_arrays(channels_last=False)
    images, labels = tensor(images), tensor(labels)
    *convs, (w, b) = groups = [
        [tensor(array).requires_grad_() for array in group] for group in (*convs, head)
    ]
    optimizer = torch.optim.SGD([weight for group in groups for weight in group], RATE, fused=True)

    def loop(calls):
        for _ in repeat(None, calls):
            optimizer.zero_grad()
            x = resnet18_features(images, convs, conv_norm, F.relu, lambda x: F.max_pool2d(x, 3, 2, 1))
            F.cross_entropy(torch.addmm(b, x.mean((2, 3)), w), labels).backward()
            optimizer.step()

    return loop


def hub(name, compile, *_):
    model, tensors = hub_models.load(name)
    if name == "resnet50":
        model.to(memory_format=torch.channels_last)
        tensors = {key: tensor.to(memory_format=torch.channels_last) for key, tensor in tensors.items()}
    model, mode = (torch.compile(model), torch.no_grad) if compile == "jit" else (model, torch.inference_mode)

    def loop(calls):
        with mode():
            for _ in repeat(None, calls):
                model(**tensors)

    return loop
