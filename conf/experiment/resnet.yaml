# @package _global_
description: ResNet on synthetic images; try args.size=18,50 and mode=infer,eval,train
batch_size: 1
benchmarks:
  resnet:
    model: resnet
    args: {size: 18, image_size: 224}
