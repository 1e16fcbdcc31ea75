"""The double's sessions. Every batch of every replica is one run of the model in ONNX Runtime."""

import copy
import json
import os
from pathlib import Path

import numpy as np
import onnxruntime

import popart_core as core
from popart import gradients, rules
from popart.model import Model
from popart_core import require

GRADIENT = core.reservedGradientPrefix()


def _read(model):
    require(isinstance(model, (str, bytes)), "a model is a path or serialized bytes", TypeError)
    return Model(model if isinstance(model, bytes) else Path(model).read_bytes())


def _fault(name):
    return os.environ.get("POPART_DOUBLE_FAULT") == name


class Builder:
    """It refuses what PopART's does, and builds nothing."""

    def __init__(self, modelProtoOrFilename):
        self._model, self.aiGraphcore = _read(modelProtoOrFilename), self

    @property
    def aiOnnx(self):
        require(self._model.opset == 10, f"aiOnnx is opset 10, and the model has {self._model.opset}")
        raise NotImplementedError

    def nllloss(self, args, reduction=None, ignoreIndex=None, inputIsLogProbability=False, debugContext=""):
        raise NotImplementedError


class InferenceSession:
    _loss = None

    def __init__(self, fnModel, dataFlow, deviceInfo, *, userOptions=None):
        self._model, self._flow, self._device = _read(fnModel), dataFlow, deviceInfo
        options = self._options = core.SessionOptions()
        options.values.update(userOptions.values if userOptions else {})
        training = self._loss is not None
        rules.check_model(self._model, training)
        rules.check_options(options, training)
        self._ipus = rules.placement(self._model, options, deviceInfo.numIpus, dataFlow.batches, training)
        self._counts = (dataFlow.batches, options.accumulationFactor, options.replicatedGraphCount)
        self._synthetic = options.syntheticDataMode != core.SyntheticDataMode.Off
        self._infos = dict(self._model.outputs)
        if training:
            self._infos.update((GRADIENT + n, (w.dtype, w.shape)) for n, w in self._model.weights.items())
        for name in dataFlow.anchors:
            require(name in self._infos, f"there is no tensor {name} to anchor")
        # The weights and the optimizer's state, on the host and on the device.
        self._host = (self._model.weights, {name: {} for name in self._model.weights})
        self._engine = self._there = None
        self._cached = False

    def prepareDevice(self):
        room = float(os.environ.get("POPART_DOUBLE_BYTES", "inf"))
        fits = len(self._model.data) <= room and self._device.tilesPerIPU > 4
        require(fits, "out of memory on tile 0", core.OutOfMemoryException)
        if self._options.enableEngineCaching:
            self._cached = os.path.isdir(self._options.cachePath)
            os.makedirs(self._options.cachePath, exist_ok=True)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._engine = onnxruntime.InferenceSession(self._model.opened(), options, ["CPUExecutionProvider"])
        self._load()

    def _load(self):
        require(self._engine, "prepareDevice has not been called")
        if self._device._loaded is not self:
            self._device._loaded = self
            # Only weights that are compiled into the program come back with it.
            compiled_in = self._synthetic or (self._options.constantWeights and self._loss is None)
            self._there = copy.deepcopy(self._host) if compiled_in else None

    def setRandomSeed(self, seedValue):
        require(self._engine, "prepareDevice has not been called")

    def weightsFromHost(self):
        self._load()
        if not self._synthetic:
            self._there = copy.deepcopy(self._host)

    def weightsToHost(self):
        self._load()
        require(self._there, "the weights are not on the device")
        if not self._synthetic:
            self._host = copy.deepcopy(self._there)

    def readWeights(self, weightsIo):
        for name, array in weightsIo.weights.items():
            np.copyto(array, self._host[0][name], casting="no")

    def initAnchorArrays(self):
        arrays = {}
        for name, returned in self._flow.anchors.items():
            counts = self._counts if returned.name == "all" else self._counts[2:]
            dtype, shape = self._infos[name]
            # They are uninitialised in PopART. These values pass no check.
            junk = np.nan if np.dtype(dtype).kind == "f" else -(2**31)
            arrays[name] = np.full([*(count for count in counts if count > 1), *shape], junk, dtype)
        return arrays

    def run(self, stepio):
        self._load()
        require(self._there, "weightsFromHost has not been called since the program was loaded")
        feed = {name: self._stream(stepio, name, *info) for name, info in self._model.inputs.items()}
        names = [output.name for output in self._engine.get_outputs()]
        for iteration in range(self._counts[0]):
            batches = []
            for rest in np.ndindex(*self._counts[1:]):
                at = (iteration, *rest)
                values = {**self._there[0], **{name: array[(*at, ...)] for name, array in feed.items()}}
                values.update(zip(names, self._engine.run(names, values)))
                self._differentiate(values)
                batches.append(values)
                if not self._synthetic:
                    self._return(stepio, values, at)
            self._update(batches)

    def _stream(self, stepio, name, dtype, shape):
        shape = (*self._counts, *shape)
        if self._synthetic:
            return np.zeros(shape, dtype)
        require(name in stepio.inputs, f"there is no input {name}")
        array = stepio.inputs[name]
        require(array.dtype == dtype or (array.dtype, dtype) == ("int64", "int32"), f"{name} must be {dtype}")
        require(array.size == np.prod(shape), f"{name} has {array.size} elements, and must be {shape}")
        return array.reshape(shape).astype(dtype)

    def _return(self, stepio, values, at):
        for name, returned in self._flow.anchors.items():
            first = 0 if returned.name == "all" else 2
            anchor = stepio.outputs[name].reshape((*self._counts[first:], *self._infos[name][1]))
            anchor[at[first:]] = values[name] + (at[2] if _fault("replica") else 0)

    def _differentiate(self, values):
        pass

    def _update(self, batches):
        pass

    def _serializeIr(self, format):
        numbers = [0] * len(self._ipus) if _fault("one_ipu") else self._ipus
        operations = [
            {"type": node.op, "attributes": {} if number is None else {rules.IPU: str(number)}}
            for node, number in zip(self._model.nodes, numbers)
            if node.op != "Constant"
        ]
        return "" if self._cached else json.dumps({"maingraph": operations})

    def getSummaryReport(self):
        engine = self._options.engineOptions
        require(self._engine and not self._cached, "a report needs a session that was compiled")
        require(engine.get("autoReport.all") == "true", "there is no profile")
        folder = Path(engine["autoReport.directory"], "training" if self._loss else "inference")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "profile.pop").write_text("the test double has no profile")
        return f"test double: {len(self._model.nodes)} nodes"


class TrainingSession(InferenceSession):
    def __init__(self, fnModel, dataFlow, loss, optimizer, deviceInfo, *, userOptions=None):
        require(isinstance(loss, str), "the loss is the name of one tensor", TypeError)
        self._loss, self._optimizer = loss, optimizer
        super().__init__(fnModel, dataFlow, deviceInfo, userOptions=userOptions)
        require(np.prod(self._model.outputs[loss][1]) == 1, "the loss must have one element")

    def _differentiate(self, values):
        found = gradients.gradients(self._model, values, self._loss)
        values.update((GRADIENT + name, gradient) for name, gradient in found.items())

    def _update(self, batches):
        weights, states = self._there
        mean = self._options.accumulationAndReplicationReductionType == core.ReductionType.Mean
        for name, weight in weights.items():
            gradient = sum(values[GRADIENT + name] for values in batches)
            gradient = gradient / len(batches) if mean and not _fault("summed") else gradient
            move = self._optimizer.move(states[name], gradient, weight)
            weights[name] = np.asarray(weight - move, weight.dtype)
