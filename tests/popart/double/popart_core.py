"""The double's options, optimizers, devices and streams."""

import fcntl
import os
from enum import Enum

import numpy as np

VirtualGraphMode = Enum("VirtualGraphMode", "Off Manual Auto")
RecomputationType = Enum("RecomputationType", "NoRecompute Standard Pipeline")
SyntheticDataMode = Enum("SyntheticDataMode", "Off Zeros")
ReductionType = Enum("ReductionType", "Sum Mean")
AdaptiveMode = Enum("AdaptiveMode", "RMSProp AdaDelta")
WeightDecayMode = Enum("WeightDecayMode", "Decay L2Regularization")
DeviceType = Enum("DeviceType", "Ipu IpuModel")
IrSerializationFormat = Enum("IrSerializationFormat", "JSON")


class popart_exception(Exception):
    pass


class OutOfMemoryException(popart_exception):
    pass


def require(condition, message, error=popart_exception):
    if not condition:
        raise error(message)


def reservedGradientPrefix():
    return "Gradient___"


class SessionOptions:
    DEFAULTS = {
        "virtualGraphMode": VirtualGraphMode.Off,
        "enablePipelining": False,
        "autoRecomputation": RecomputationType.NoRecompute,
        "enableReplicatedGraphs": False,
        "replicatedGraphCount": 1,
        "enableGradientAccumulation": False,
        "accumulationFactor": 1,
        "accumulationAndReplicationReductionType": ReductionType.Sum,
        "syntheticDataMode": SyntheticDataMode.Off,
        "constantWeights": True,
        "enableEngineCaching": False,
        "cachePath": "session_cache",
        "convolutionOptions": {},
        "engineOptions": {},
    }

    def __init__(self):
        vars(self)["values"] = dict(self.DEFAULTS)

    def __getattr__(self, name):
        require(name in self.DEFAULTS, f"SessionOptions has no {name}", AttributeError)
        value = self.values[name]
        # A copy, so that `.update()` is lost as it is in PopART.
        return dict(value) if isinstance(value, dict) else value

    def __setattr__(self, name, value):
        require(type(value) is type(getattr(self, name)), f"{name} cannot be {value!r}", TypeError)
        if isinstance(value, dict):
            require(all(type(v) is str for v in value.values()), f"{name} maps str to str", TypeError)
        self.values[name] = value


class _Optimizer:
    """`move` gives what a step subtracts from a weight, by the formulas in PopART's headers."""

    DEFAULTS = {}

    def __init__(self, values):
        require(isinstance(values, dict), "an optimizer takes a dict", TypeError)
        self.numbers = dict(self.DEFAULTS, WeightDecay=0.0)
        for key, value in values.items():
            require(isinstance(value, tuple), "a value in the optimizer map must be a tuple")
            require(key.startswith("default") and key[7:] in self.numbers, f"invalid optimizer key {key}")
            self.numbers[key[7:]] = value[0]
        decays = isinstance(self, Adam) or not self.numbers["WeightDecay"]
        require(decays, "the double has weight decay only in Adam", NotImplementedError)


class SGD(_Optimizer):
    DEFAULTS = {"LearningRate": 0.1, "Momentum": 0.0}

    def move(self, state, g, w):
        state["v"] = self.numbers["Momentum"] * state.get("v", 0) + g
        return self.numbers["LearningRate"] * state["v"]


class Adam(_Optimizer):
    DEFAULTS = {"LearningRate": 0.1, "Beta1": 0.9, "Beta2": 0.999, "Eps": 1e-6}

    def __init__(self, values, *, weight_decay_mode=WeightDecayMode.Decay):
        super().__init__(values)
        self.coupled = weight_decay_mode == WeightDecayMode.L2Regularization

    def move(self, state, g, w):
        rate, b1, b2, eps = map(self.numbers.get, self.DEFAULTS)
        decay = self.numbers["WeightDecay"] * w
        if self.coupled:
            g, decay = g + decay, 0
        t = state["t"] = state.get("t", 0) + 1
        m = state["m"] = b1 * state.get("m", 0) + (1 - b1) * g
        v = state["v"] = b2 * state.get("v", 0) + (1 - b2) * g**2
        return rate * (m / (1 - b1**t) / (np.sqrt(v / (1 - b2**t)) + eps) + decay)


class Adaptive(_Optimizer):
    DEFAULTS = {"LearningRate": 0.1, "Alpha": 0.99, "Momentum": 0.0, "Eps": 1e-6}

    def __init__(self, values, mode=AdaptiveMode.RMSProp):
        super().__init__(values)
        self.mode = mode

    def move(self, state, g, w):
        rate, alpha, momentum, eps = map(self.numbers.get, self.DEFAULTS)
        v1 = state["v1"] = alpha * state.get("v1", 0) + (1 - alpha) * g**2
        if self.mode == AdaptiveMode.RMSProp:
            x = g / (np.sqrt(v1) + eps)
        else:
            x = g * np.sqrt(state.get("v2", 0) + eps) / np.sqrt(v1 + eps)
            state["v2"] = alpha * state.get("v2", 0) + (1 - alpha) * x**2
        state["v3"] = momentum * state.get("v3", 0) + x
        return rate * state["v3"]


class DeviceInfo:
    def __init__(self, type, numIpus, tilesPerIPU=1472, ipuVersion="ipu2", locks=()):
        self.type, self.numIpus, self.tilesPerIPU, self.ipuVersion = type, numIpus, tilesPerIPU, ipuVersion
        self._locks = locks
        # The session whose program is on it.
        self._loaded = None


class DeviceManager:
    def enumerateDevices(self, *, numIpus=1):
        return [DeviceInfo(DeviceType.Ipu, numIpus) for _ in self._groups(numIpus)]

    def tryAcquireAvailableDevice(self, numIpus=1):
        require(numIpus & (numIpus - 1) == 0, f"{numIpus} IPUs is not a power of two")
        rack = os.environ.get("POPART_DOUBLE_RACK")
        for group in self._groups(numIpus):
            locks = [open(os.path.join(rack, str(ipu)), "w") for ipu in group] if rack else []  # noqa: SIM115
            try:
                for lock in locks:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                for lock in locks:
                    lock.close()
            else:
                return DeviceInfo(DeviceType.Ipu, numIpus, locks=locks)
        return None

    def acquireAvailableDevice(self, numIpus=1):
        device = self.tryAcquireAvailableDevice(numIpus)
        require(device, f"failed to acquire a device of {numIpus} IPUs")
        return device

    def createIpuModelDevice(self, options, /):
        require(set(options) <= {"numIPUs", "tilesPerIPU", "compileIPUCode", "ipuVersion"}, "unknown option")
        return DeviceInfo(DeviceType.IpuModel, options.get("numIPUs", 1), options.get("tilesPerIPU", 4))

    def _groups(self, size):
        count = int(os.environ.get("POPART_DOUBLE_IPUS", 16))
        return [range(first, first + size) for first in range(0, count - size + 1, size)]


class AnchorReturnType:
    def __init__(self, name):
        self.name = name.lower()
        require(self.name in ("all", "final"), f"the double has no anchor type {name}")


class DataFlow:
    def __init__(self, batchesPerStep, anchorTensors):
        self.batches, self.anchors = batchesPerStep, dict(anchorTensors)


class PyStepIO:
    def __init__(self, inputs, outputs):
        for name, array in (*inputs.items(), *outputs.items()):
            require(array.flags.c_contiguous, f"{name} is not C-contiguous")
        self.inputs, self.outputs = inputs, outputs


class PyWeightsIO:
    def __init__(self, weights):
        self.weights = weights
