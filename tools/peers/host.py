"""The peers of core's own figures, as tools/gpu/measureHost.ts measures them."""

import statistics
import time

import torch
from safetensors.torch import load_file
from timing import randn

CALLS, BATCHES = 500, 81


def host_call(allocates: bool) -> float:
    """Microseconds of host time for one eager op."""
    x, out = randn(4, 64), randn(4, 64)
    samples = []
    for _ in range(BATCHES):
        start = time.perf_counter()
        if allocates:
            for _ in range(CALLS):
                torch.neg(x)
        else:
            for _ in range(CALLS):
                torch.neg(x, out=out)
        samples.append((time.perf_counter() - start) * 1e6 / CALLS)
        torch.cuda.synchronize()
    return statistics.median(samples)


def load(path: str) -> float:
    """Microseconds to put a checkpoint on the GPU; the better of two."""
    samples = []
    for _ in range(2):
        torch.cuda.empty_cache()
        start = time.perf_counter()
        load_file(path, device="cuda")
        torch.cuda.synchronize()
        samples.append((time.perf_counter() - start) * 1e6)
    return min(samples)
