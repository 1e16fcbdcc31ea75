# @package _global_
description: The structure of the experiment rnn, small enough for a quick run
params: {rnn_type: fw, cell: rnn}
batch_size: 8
benchmarks:
  rnn_small:
    model: rnn
    args: {rnn_type: "${rnn_type}", cell: "${cell}", timesteps: 6, vocabulary: 50, input_size: 16, hidden_size: 32}
