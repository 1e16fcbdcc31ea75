# @package _global_
# For your own data: only=mlp args.data=FILE.csv args.label=COLUMN args.target=0.9
description: Seconds of training until the validation accuracy reaches 95%, on small generated data sets
matrix:
  optimizer: [sgd, adam]
benchmarks:
  mlp:
    task: time_to_accuracy
    args: {model: mlp}
  encoder_decoder:
    task: time_to_accuracy
    args: {model: encoder_decoder}
