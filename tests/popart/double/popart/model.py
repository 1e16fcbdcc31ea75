"""Reading and extending an ONNX file without the `onnx` package. The numbers are the fields of onnx.proto."""

import struct
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

DTYPES = {1: "float32", 6: "int32", 7: "int64", 9: "bool", 10: "float16", 11: "float64", 16: "bfloat16"}


def _varint(data, at):
    value = shift = 0
    while True:
        byte = data[at]
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
        if byte < 128:
            return (value - 2**64 if value >= 2**63 else value), at


def _fields(data):
    found, at = defaultdict(list), 0
    while at < len(data):
        key, at = _varint(data, at)
        if key & 7 == 5:
            value, at = struct.unpack_from("<f", data, at)[0], at + 4
        else:
            value, at = _varint(data, at)
            if key & 7 == 2:
                value, at = data[at : at + value], at + value
        found[key >> 3].append(value)
    return found


def _number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _number(value >> 7)


def _field(number, data):
    return _number(number << 3 | 2) + _number(len(data)) + data


def _texts(values):
    return [value.decode() for value in values]


def _tensor(fields):
    return np.frombuffer(fields[9][0], DTYPES[fields[2][0]]).reshape(fields[1])


def _attribute(fields):
    kind = fields[20][0]
    if kind == 4:
        return _tensor(_fields(fields[5][0]))
    # A float, an integer, text or a graph, and else a list of the first three.
    return fields[kind + 1][0] if kind <= 5 else fields[kind + 1]


def _declared(data):
    fields = _fields(data)
    tensor = _fields(_fields(fields[2][0])[1][0])
    shape = tuple((_fields(axis)[1] or [None])[0] for axis in _fields(tensor[2][0])[1])
    return fields[1][0].decode(), (DTYPES[tensor[1][0]], shape)


@dataclass
class Node:
    op: str
    inputs: list
    outputs: list
    attributes: dict


class Model:
    def __init__(self, data):
        self.data, model = data, _fields(data)
        graph = _fields(model[7][0])
        self.ir_version = model[1][0]
        self.opset = max(_fields(entry)[2][0] for entry in model[8])
        self.inputs = dict(map(_declared, graph[11]))
        self.outputs = dict(map(_declared, graph[12]))
        self.weights = {fields[8][0].decode(): _tensor(fields) for fields in map(_fields, graph[5])}
        self.nodes = []
        for node in map(_fields, graph[1]):
            attributes = {fields[1][0].decode(): _attribute(fields) for fields in map(_fields, node[5])}
            self.nodes.append(Node(node[4][0].decode(), _texts(node[1]), _texts(node[2]), attributes))

    def opened(self):
        """The file with its weights as inputs too, and every value as an output. Appended messages merge."""
        numbers, more = {name: number for number, name in DTYPES.items()}, b""
        for name, array in self.weights.items():
            shape = b"".join(_field(1, b"\x08" + _number(size)) for size in array.shape)
            tensor = b"\x08" + _number(numbers[array.dtype.name]) + _field(2, shape)
            more += _field(11, _field(1, name.encode()) + _field(2, _field(1, tensor)))
        for node in self.nodes:
            if node.outputs[0] not in self.outputs:
                more += _field(12, _field(1, node.outputs[0].encode()))
            if node.op in ("LSTM", "Split"):
                later = (name for name in node.outputs[1:] if name not in self.outputs)
                more += b"".join(_field(12, _field(1, name.encode())) for name in later)
        return self.data + _field(7, more)
