# @package _global_
# Try rnn_type=fw,bi cell=rnn,lstm,gru rnn_impl=unrolled,loop,fused mode=train, on rnn_small first.
description: An embedding and 1024 recurrent units, over 128 sequences of 33 to 99 steps
params: {rnn_type: fw, cell: rnn}
benchmarks:
  rnn:
    model: rnn
    args: {rnn_type: "${rnn_type}", cell: "${cell}"}
