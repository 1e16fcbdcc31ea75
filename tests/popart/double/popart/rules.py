"""What PopART refuses in a model, its placement and its options."""

from popart_core import VirtualGraphMode, require

IPU = "__ipu_number"
# Those of PopART's operators that an export could have.
OPERATORS = {
    *(
        "Abs",
        "Add",
        "AveragePool",
        "BatchNormalization",
        "Cast",
        "Concat",
        "Constant",
        "Conv",
        "ConvTranspose",
    ),
    *("Div", "Dropout", "Equal", "Erf", "GRU", "Gather", "Gemm", "Identity", "LSTM", "Less", "LogSoftmax"),
    *("MatMul", "MaxPool", "Mul", "Neg", "Not", "OneHot", "Pad", "RNN", "RandomUniformLike", "ReduceMean"),
    *(
        "ReduceSum",
        "Relu",
        "Reshape",
        "Sigmoid",
        "Slice",
        "Softmax",
        "Split",
        "Sqrt",
        "Squeeze",
        "Sub",
        "Tanh",
    ),
    *("Tile", "TopK", "Transpose", "Unsqueeze"),
}
# The inputs that must be known while compiling.
STATIC = {"Tile": [1], "Reshape": [1], "Slice": [1, 2, 3], "Pad": [1], "TopK": [1], "OneHot": [1]}


def check_model(model, training):
    require(6 <= model.opset <= 11, f"opset {model.opset} is not supported")
    require(model.ir_version <= 6, f"IR version {model.ir_version} is too new")
    for name, (dtype, shape) in {**model.inputs, **model.outputs}.items():
        require(None not in shape, f"{name} has a symbolic axis")
        require(dtype not in ("int64", "float64", "bfloat16"), f"{name} is {dtype}")
    # In training every initializer is a variable.
    constants = {node.outputs[0] for node in model.nodes if node.op == "Constant"}
    constants.update(() if training else model.weights)
    for node in model.nodes:
        require(node.op in OPERATORS, f"there is no operator {node.op}")
        for index in STATIC.get(node.op, ()):
            require(node.inputs[index] in constants, f"input {index} of {node.op} must be a constant")
        if node.op == "BatchNormalization" and training:
            require(len(node.outputs) == 5, "BatchNormalization needs 5 outputs in training")
        if node.op in ("LSTM", "GRU", "RNN"):
            require(node.attributes.get("direction", b"forward") == b"forward", "it runs forwards only")
            require(not any(node.inputs[4:5]), "sequence_lens would be ignored")
        if node.op == "ConvTranspose":
            require(set(node.attributes["dilations"]) == {1}, "ConvTranspose has no dilation")
        if node.op == "Cast":
            require(node.attributes["to"] != 7, "there is no Cast to int64")


def check_options(options, training):
    require(options.enableReplicatedGraphs or options.replicatedGraphCount == 1, "replication is not enabled")
    require(
        options.enableGradientAccumulation or options.accumulationFactor == 1, "accumulation is not enabled"
    )
    require(training or not options.enableGradientAccumulation, "accumulation is for training")
    valid = {
        "availableMemoryProportion": lambda text: 0 < float(text) <= 1,
        "partialsType": lambda text: text in ("half", "float"),
        "enableConvDithering": str.isdigit,
    }
    for key, text in options.convolutionOptions.items():
        require(key in valid and valid[key](text), f"bad convolution option {key}={text}")


def placement(model, options, ipus, batches, training):
    """The IPU of each node, or None where there are no virtual graphs."""
    mode, replicas = options.virtualGraphMode, options.replicatedGraphCount
    require(ipus % replicas == 0, "the replicas must divide the IPUs")
    ipus //= replicas
    numbers = [node.attributes.get(IPU) for node in model.nodes]
    if mode == VirtualGraphMode.Manual:
        require(None not in numbers, "with manual sharding every op must be placed")
        require(max(numbers) < ipus, f"there is no IPU {max(numbers)}")
    else:
        require(set(numbers) == {None}, f"ops are placed, but the virtual graph mode is {mode.name}")
        require(mode == VirtualGraphMode.Auto or ipus == 1, "several IPUs need a virtual graph mode")
    if mode == VirtualGraphMode.Auto:
        numbers = [index * ipus // len(numbers) for index in range(len(numbers))]
    if options.enablePipelining:
        shards = len(set(numbers))
        require(shards > 1, "pipelining needs several IPUs")
        stages = 2 * shards - 1 if training else shards
        depth = options.accumulationFactor if options.enableGradientAccumulation else batches
        require(depth >= stages, f"a depth of {depth} does not fill {stages} pipeline stages")
        require(options.enableGradientAccumulation or not training, "it would train on stale weights")
        for name in (*model.inputs, *model.weights):
            users = {number for number, node in zip(numbers, model.nodes) if name in node.inputs}
            require(len(users) <= 1, f"{name} feeds several IPUs")
    return numbers
