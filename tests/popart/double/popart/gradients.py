"""Reverse-mode gradients over the values that ONNX Runtime computed, for the operators of the shipped models.

A rule takes the attributes, the output's gradient, the output and the inputs, and gives a gradient per input.
"""

import numpy as np


def gradients(model, values, loss):
    values = {name: np.asarray(v, np.float64) if v.dtype.kind == "f" else v for name, v in values.items()}
    moved = set(model.weights)
    for node in model.nodes:
        if moved.intersection(node.inputs):
            moved.update(node.outputs)
    found = {loss: np.ones_like(values[loss])}
    for node in reversed(model.nodes):
        if node.outputs[0] not in moved or not found.keys() & set(node.outputs):
            continue
        inputs = [values.get(name) for name in node.inputs]
        if node.op in ("LSTM", "Split"):
            given = [found.get(name, np.zeros_like(values[name])) for name in node.outputs]
            parts = (
                _lstm(*given, *inputs)
                if node.op == "LSTM"
                else [np.concatenate(given, node.attributes["axis"])]
            )
        else:
            parts = RULES[node.op](node.attributes, found[node.outputs[0]], values[node.outputs[0]], *inputs)
        for name, part in zip(node.inputs, parts):
            if name in moved:
                found[name] = found.get(name, 0) + _summed_to(part, values[name].shape)
    return {name: found[name] for name in model.weights}


def _summed_to(g, shape):
    g = np.sum(g, tuple(range(np.ndim(g) - len(shape))))
    return np.sum(g, tuple(axis for axis, size in enumerate(shape) if size == 1), keepdims=True)


def _spread(a, g, y, x):
    return np.broadcast_to(g if a["keepdims"] else np.expand_dims(g, tuple(a["axes"])), x.shape)


def _gather(a, g, y, x, index):
    dx = np.zeros_like(x)
    np.add.at(dx, (slice(None),) * a["axis"] + (index,), g)
    return [dx]


def _windows(a, y, x, fill=0.0):
    """The padded input, its slice for each kernel position, and the slice that undoes the padding."""
    top, left, bottom, right = a["pads"]
    padded = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)], constant_values=fill)
    (down, across), (height, width) = a["strides"], y.shape[2:]
    taps = {
        (i, j): np.s_[:, :, i : i + down * height : down, j : j + across * width : across]
        for i, j in np.ndindex(*a["kernel_shape"])
    }
    return padded, taps, np.s_[:, :, top : top + x.shape[2], left : left + x.shape[3]]


def _conv(a, g, y, x, w, bias=None):
    assert (a["group"], a["dilations"]) == (1, [1, 1])
    padded, taps, inner = _windows(a, y, x)
    dx, dw = np.zeros_like(padded), np.zeros_like(w)
    for (i, j), tap in taps.items():
        dx[tap] += np.einsum("nohw,oc->nchw", g, w[:, :, i, j])
        dw[:, :, i, j] = np.einsum("nohw,nchw->oc", g, padded[tap])
    return dx[inner], dw, g.sum((0, 2, 3))


def _max_pool(a, g, y, x):
    padded, taps, inner = _windows(a, y, x, -np.inf)
    dx = np.zeros_like(padded)
    for tap in taps.values():
        won = padded[tap] == y
        dx[tap] += g * won
        g = g * ~won
    return [dx[inner]]


def _average_pool(a, g, y, x):
    real, taps, inner = _windows(a, y, np.ones_like(x))
    dx, counts = np.zeros_like(real), sum(real[tap] for tap in taps.values())
    for tap in taps.values():
        dx[tap] += g / counts
    return [dx[inner]]


def _batch_norm(a, g, y, x, scale, *_):
    axes = (0, *range(2, x.ndim))
    spread = np.sqrt(x.var(axes, keepdims=True) + a["epsilon"])
    unit = (x - x.mean(axes, keepdims=True)) / spread
    centred = g - g.mean(axes, keepdims=True) - unit * (g * unit).mean(axes, keepdims=True)
    return centred * scale.reshape(spread.shape) / spread, (g * unit).sum(axes), g.sum(axes)


def _lstm(dy, dh, xs, w, r, bias, lengths, h0):
    h, c, steps = h0[0], np.zeros_like(h0[0]), []
    for x in xs:
        *gates, new = np.split(x @ w[0].T + h @ r[0].T + sum(np.split(bias[0], 2)), 4, axis=1)
        (i, o, f), new = (1 / (1 + np.exp(-gate)) for gate in gates), np.tanh(new)
        before, c = c, f * c + i * new
        steps.append((x, h, before, np.tanh(c), i, o, f, new))
        h = o * np.tanh(c)
    dh, dc, dx, dw, dr, db = dh[0], 0, [], 0, 0, 0
    for given, (x, h, before, out, i, o, f, new) in zip(dy[::-1, 0], steps[::-1]):
        dh = dh + given
        dc = dc + dh * o * (1 - out**2)
        dz = np.hstack(
            [dc * new * i * (1 - i), dh * out * o * (1 - o), dc * before * f * (1 - f), dc * i * (1 - new**2)]
        )
        dx.insert(0, dz @ w[0])
        dw, dr, db, dh, dc = dw + dz.T @ x, dr + dz.T @ h, db + dz.sum(0), dz @ r[0], dc * f
    return np.stack(dx), dw[None], dr[None], np.tile(db, 2)[None], None, dh[None]


def _concat(a, g, y, *parts):
    return np.split(g, np.cumsum([part.shape[a["axis"]] for part in parts[:-1]]), a["axis"])


def _reshaped(a, g, y, x, *_):
    return [g.reshape(x.shape)]


RULES = {
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze", "Identity"), _reshaped),
    "Add": lambda a, g, y, x, z: (g, g),
    "Sub": lambda a, g, y, x, z: (g, -g),
    "Mul": lambda a, g, y, x, z: (g * z, g * x),
    "Div": lambda a, g, y, x, z: (g / z, -g * y / z),
    "Neg": lambda a, g, y, x: [-g],
    "Relu": lambda a, g, y, x: [g * (x > 0)],
    "LogSoftmax": lambda a, g, y, x: [g - np.exp(y) * g.sum(-1, keepdims=True)],
    "MatMul": lambda a, g, y, x, w: (g @ w.swapaxes(-1, -2), x.swapaxes(-1, -2) @ g),
    "Gemm": lambda a, g, y, x, w, bias: (g @ w.T, x.T @ g, g),
    "ReduceSum": lambda a, g, y, x: [_spread(a, g, y, x)],
    "ReduceMean": lambda a, g, y, x: [_spread(a, g, y, x) * y.size / x.size],
    "Transpose": lambda a, g, y, x: [g.transpose(np.argsort(a["perm"]))],
    "Pad": lambda a, g, y, x, pads: [g[tuple(slice(at, at + size) for at, size in zip(pads, x.shape))]],
    "Concat": _concat,
    "Gather": _gather,
    "Conv": _conv,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
}
