# What users write and we do not ship: every kind, with and without variants. It is only planned.
params: {width: 4}
benchmarks:
  op: {op: conv2d, inputs: {x: [batch_size, 2, 4, 4], w: [2, 2, 1, 1]}, args: {padding: same}}
  view: {op: reshape, inputs: {x: {shape: [2, width], range: [1, 2]}}, args: {shape: [8]}}
  graph:
    inputs: {x: [2, width]}
    graph: [{op: relu, in: x, out: y}, {op: softmax, in: y, out: z, args: {axis: 1}, shard: 1}]
  model: {model: lstm}
  layer: {layer: Dense, inputs: {x: [batch_size, width]}, args: {units: 3}}
  merged: {layer: Add, as_list: true, inputs: {x: [2, 2], y: [2, 2]}}
  function:
    inputs: {x: [1, 2, 3, 3], n: {shape: [2], dtype: int32}}
    function: {torch: "src/k.py:f", jax: {call: "jax.numpy:add", args: {scale: 2}}}
    reference: "src/k.py:reference"
  factory: {factory: {torch: "src/k.py:Net"}, keep_weights: true, inputs: {x: [2, width]}, args: {depth: 2}}
  micro: {micro: {numpy: "src/k.py:setup"}}
  onnx: {file: m.onnx}
  keras: {file: m.keras}
  task: {task: time_to_accuracy, args: {data: rows.csv, target: 0.5}}
  variants:
    inputs: {x: [2, width]}
    tolerance: 0.1
    variants: {builtin: {op: relu}, mine: {function: {torch: "src/k.py:f"}}}
