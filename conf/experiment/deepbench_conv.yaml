# @package _global_
# The training sizes of Baidu Research's DeepBench (baidu-research/DeepBench), less its four repeats.
# max_flops=1e9 runs the smaller ones.
description: DeepBench's 90 distinct convolutions
benchmarks:
  conv:
    op: conv2d
    inputs:
      x: [layer.n, layer.c, layer.h, layer.w]
      w: [layer.k, layer.c, layer.r, layer.s]
    args: {stride: "${layer.stride}", padding: "${layer.pad}"}
matrix:
  layer:  # n images of c x h x w; k filters of r x s
    - {n: 4, c: 1, h: 161, w: 700, k: 32, r: 5, s: 20, stride: 2, pad: 0}
    - {n: 8, c: 1, h: 161, w: 700, k: 32, r: 5, s: 20, stride: 2, pad: 0}
    - {n: 16, c: 1, h: 161, w: 700, k: 32, r: 5, s: 20, stride: 2, pad: 0}
    - {n: 32, c: 1, h: 161, w: 700, k: 32, r: 5, s: 20, stride: 2, pad: 0}
    - {n: 4, c: 32, h: 79, w: 341, k: 32, r: 5, s: 10, stride: 2, pad: 0}
    - {n: 8, c: 32, h: 79, w: 341, k: 32, r: 5, s: 10, stride: 2, pad: 0}
    - {n: 16, c: 32, h: 79, w: 341, k: 32, r: 5, s: 10, stride: 2, pad: 0}
    - {n: 32, c: 32, h: 79, w: 341, k: 32, r: 5, s: 10, stride: 2, pad: 0}
    - {n: 16, c: 1, h: 48, w: 480, k: 16, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 16, h: 24, w: 240, k: 32, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 32, h: 12, w: 120, k: 64, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 64, h: 6, w: 60, k: 128, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 8, c: 3, h: 108, w: 108, k: 64, r: 3, s: 3, stride: 2, pad: 1}
    - {n: 8, c: 64, h: 54, w: 54, k: 64, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 8, c: 128, h: 27, w: 27, k: 128, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 8, c: 128, h: 14, w: 14, k: 256, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 8, c: 256, h: 7, w: 7, k: 512, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 8, c: 3, h: 224, w: 224, k: 64, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 8, c: 64, h: 112, w: 112, k: 128, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 8, c: 128, h: 56, w: 56, k: 256, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 8, c: 256, h: 28, w: 28, k: 512, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 8, c: 512, h: 14, w: 14, k: 512, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 8, c: 512, h: 7, w: 7, k: 512, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 3, h: 224, w: 224, k: 64, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 64, h: 112, w: 112, k: 128, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 128, h: 56, w: 56, k: 256, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 256, h: 28, w: 28, k: 512, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 512, h: 14, w: 14, k: 512, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 512, h: 7, w: 7, k: 512, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 3, h: 224, w: 224, k: 64, r: 7, s: 7, stride: 2, pad: 3}
    - {n: 16, c: 192, h: 28, w: 28, k: 32, r: 5, s: 5, stride: 1, pad: 2}
    - {n: 16, c: 192, h: 28, w: 28, k: 64, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 16, c: 512, h: 14, w: 14, k: 48, r: 5, s: 5, stride: 1, pad: 2}
    - {n: 16, c: 512, h: 14, w: 14, k: 192, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 16, c: 832, h: 7, w: 7, k: 256, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 16, c: 832, h: 7, w: 7, k: 128, r: 5, s: 5, stride: 1, pad: 2}
    - {n: 8, c: 64, h: 56, w: 56, k: 64, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 8, c: 64, h: 56, w: 56, k: 256, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 8, c: 128, h: 28, w: 28, k: 128, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 8, c: 128, h: 28, w: 28, k: 512, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 8, c: 256, h: 14, w: 14, k: 256, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 8, c: 256, h: 14, w: 14, k: 256, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 8, c: 256, h: 14, w: 14, k: 1024, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 8, c: 512, h: 7, w: 7, k: 512, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 8, c: 2048, h: 7, w: 7, k: 512, r: 1, s: 1, stride: 2, pad: 3}
    - {n: 16, c: 64, h: 56, w: 56, k: 64, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 64, h: 56, w: 56, k: 256, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 16, c: 128, h: 28, w: 28, k: 128, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 128, h: 28, w: 28, k: 512, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 16, c: 256, h: 14, w: 14, k: 256, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 16, c: 256, h: 14, w: 14, k: 256, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 256, h: 14, w: 14, k: 1024, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 16, c: 512, h: 7, w: 7, k: 512, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 16, c: 2048, h: 7, w: 7, k: 512, r: 1, s: 1, stride: 2, pad: 3}
    - {n: 16, c: 1, h: 161, w: 700, k: 64, r: 5, s: 5, stride: 2, pad: 1}
    - {n: 16, c: 64, h: 80, w: 350, k: 64, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 64, h: 80, w: 350, k: 128, r: 5, s: 5, stride: 2, pad: 1}
    - {n: 16, c: 128, h: 40, w: 175, k: 128, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 128, h: 40, w: 175, k: 256, r: 5, s: 5, stride: 2, pad: 1}
    - {n: 16, c: 256, h: 20, w: 84, k: 256, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 16, c: 256, h: 20, w: 84, k: 512, r: 5, s: 5, stride: 2, pad: 1}
    - {n: 16, c: 512, h: 10, w: 42, k: 512, r: 3, s: 3, stride: 1, pad: 1}
    - {n: 8, c: 64, h: 112, w: 112, k: 64, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 8, c: 64, h: 56, w: 56, k: 256, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 8, c: 256, h: 56, w: 56, k: 64, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 8, c: 256, h: 56, w: 56, k: 128, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 8, c: 128, h: 28, w: 28, k: 512, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 8, c: 512, h: 28, w: 28, k: 128, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 8, c: 512, h: 28, w: 28, k: 256, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 8, c: 256, h: 14, w: 14, k: 1024, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 8, c: 512, h: 28, w: 28, k: 1024, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 8, c: 1024, h: 14, w: 14, k: 256, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 8, c: 1024, h: 14, w: 14, k: 512, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 8, c: 512, h: 7, w: 7, k: 2048, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 8, c: 1024, h: 14, w: 14, k: 2048, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 8, c: 2048, h: 7, w: 7, k: 512, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 16, c: 64, h: 112, w: 112, k: 64, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 16, c: 64, h: 56, w: 56, k: 256, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 16, c: 256, h: 56, w: 56, k: 64, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 16, c: 256, h: 56, w: 56, k: 128, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 16, c: 128, h: 28, w: 28, k: 512, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 16, c: 512, h: 28, w: 28, k: 128, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 16, c: 512, h: 28, w: 28, k: 256, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 16, c: 256, h: 14, w: 14, k: 1024, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 16, c: 512, h: 28, w: 28, k: 1024, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 16, c: 1024, h: 14, w: 14, k: 256, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 16, c: 1024, h: 14, w: 14, k: 512, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 16, c: 512, h: 7, w: 7, k: 2048, r: 1, s: 1, stride: 1, pad: 0}
    - {n: 16, c: 1024, h: 14, w: 14, k: 2048, r: 1, s: 1, stride: 2, pad: 0}
    - {n: 16, c: 2048, h: 7, w: 7, k: 512, r: 1, s: 1, stride: 1, pad: 0}
