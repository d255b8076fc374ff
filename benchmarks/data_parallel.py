"""Times the parts of a data-parallel Fashion-MNIST step, and predicts how it scales.

PYTHONPATH=python mpirun -n 2 python3 benchmarks/data_parallel.py
"""

import math
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tdl

SOURCE = """
import dist
import optim
from model import Mlp, initialise, loss

export def start() { (dist.rank(), dist.size(), initialise(0), optim.adam_init(initialise(0))) }

export def compute(p: Mlp, state: (i64, Mlp, Mlp), images: u8[128, 28, 28], labels: u8[128]) {
    optim.adam(p, grad(loss)(p, images, labels), state)
}

export def exchange(value: f32, gradient: Mlp) { dist.all_reduce((value, gradient)) }
"""
# Bytes a second in each direction, and seconds for a message to arrive.
NETWORKS = {"10 Gb/s, 30 µs": (10e9 / 8, 30e-6), "100 Gb/s, 2 µs": (100e9 / 8, 2e-6)}


def median_seconds(call: Callable[[], object]) -> float:
    """Every rank makes the same number of calls."""
    times = []
    for _ in range(500):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def ring_seconds(nodes: int, size: int, bandwidth: float, latency: float) -> float:
    """A ring's all-reduce, after the ranks have compared their intentions."""
    return 2 * (nodes - 1) * (latency + size / nodes / bandwidth) + math.log2(nodes) * latency


def main() -> None:
    os.chdir(Path(__file__).parent.parent / "examples/fashion_mnist")
    library = tdl.compile(SOURCE, target="llvm -threads=1")
    rank, ranks, params, state = library.start()
    random = np.random.default_rng(0)
    batch = (
        random.integers(256, size=(128, 28, 28), dtype=np.uint8),
        random.integers(10, size=128, dtype=np.uint8),
    )
    # Each step starts from the same weights, since on one batch they would soon give gradients of zero.
    updated = library.compute(params, state, *batch)
    compute = median_seconds(lambda: library.compute(params, state, *batch, out=updated))
    sums = library.exchange(0.0, params)
    exchange = median_seconds(lambda: library.exchange(0.0, params, out=sums))
    size = 4 + sum(leaf.nbytes for leaf in params.values())
    if rank != 0:
        return
    print(
        f"compute {compute * 1e3:.2f} ms, message {size} bytes, all_reduce on {ranks} ranks {exchange * 1e3:.2f} ms"
    )
    for name, network in NETWORKS.items():
        for nodes in (8, 64):
            step = compute + exchange + ring_seconds(nodes, size, *network)
            print(
                f"predicted for {nodes} nodes at {name}: {step * 1e3:.2f} ms, {nodes * compute / step:.1f} times"
            )


if __name__ == "__main__":
    main()
