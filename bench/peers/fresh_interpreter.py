"""SIZE SECONDS: one replicate in an interpreter of its own. It prints how long it spent timing."""

import sys
import time

import torch

size, budget = int(sys.argv[1]), float(sys.argv[2])
x, y = torch.randn(size, size), torch.randn(size, size)
torch.matmul(x, y)
start = time.perf_counter()
while time.perf_counter() - start < budget:
    torch.matmul(x, y)
print(time.perf_counter() - start)
