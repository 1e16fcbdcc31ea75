"""For each of our operators, a function of `(builder, node, *input names)` that adds its ONNX nodes.

It returns the name of the output, or a list of them, and each must come from a node that it added.
"""

from mlbench_onnx.operators import arithmetic, movement, normalization, recurrent

OPERATORS = {**arithmetic.OPERATORS, **movement.OPERATORS, **normalization.OPERATORS, **recurrent.OPERATORS}
