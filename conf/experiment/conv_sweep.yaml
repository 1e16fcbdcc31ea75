# @package _global_
description: Eight convolutions from common image networks
batch_size: 1
benchmarks:
  stem_7x7:  # ResNet
    op: conv2d
    inputs: {x: [batch_size, 3, 224, 224], w: [64, 3, 7, 7]}
    args: {stride: 2, padding: 3}
  early_3x3:  # ResNet
    op: conv2d
    inputs: {x: [batch_size, 64, 56, 56], w: [64, 64, 3, 3]}
    args: {padding: same}
  late_3x3:  # ResNet
    op: conv2d
    inputs: {x: [batch_size, 256, 14, 14], w: [256, 256, 3, 3]}
    args: {padding: same}
  strided_3x3:  # ResNet-50
    op: conv2d
    inputs: {x: [batch_size, 128, 56, 56], w: [128, 128, 3, 3]}
    args: {stride: 2, padding: 1}
  pointwise_1x1:  # ResNet-50
    op: conv2d
    inputs: {x: [batch_size, 256, 56, 56], w: [128, 256, 1, 1]}
  depthwise_3x3:  # MobileNetV2
    op: conv2d
    inputs: {x: [batch_size, 144, 56, 56], w: [144, 1, 3, 3]}
    args: {padding: same, groups: 144}
  dilated_3x3:  # DeepLab
    op: conv2d
    inputs: {x: [batch_size, 128, 33, 33], w: [128, 128, 3, 3]}
    args: {padding: same, dilation: 2}
  patches_16x16:  # ViT-B/16
    op: conv2d
    inputs: {x: [batch_size, 3, 224, 224], w: [768, 3, 16, 16]}
    args: {stride: 16}
