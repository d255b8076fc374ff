"""Times threaded calls against `-threads=1`, on an idle machine and beside busy processes."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

import tdl

SOURCE = """
export def product(x: f32[N, N]) { x @ x }

export def recurrence(x: f32[N, N]) {
    var h = x
    for t in 0..100 { h = tanh(h @ x) }
    h
}
"""
CASES = [("product", 64), ("product", 131), ("product", 512), ("recurrence", 96)]
ROUNDS, ROUND_SECONDS = 2, 0.5
MOST_SLOWDOWN = 2


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def calls_per_second(calls: list[Callable[[], object]]) -> list[float]:
    """They take turns. A mean shows the rare long waits that a median would hide."""
    rates = [0.0] * len(calls)
    for _ in range(ROUNDS):
        for k, call in enumerate(calls):
            start, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
                call()
                count += 1
            rates[k] += count / elapsed / ROUNDS
    return rates


def main() -> None:
    loads = sorted({0, 1, len(os.sched_getaffinity(0))})
    print("| calls a second: threaded / one thread |", " | ".join(f"{n} busy" for n in loads), "|")
    print("| --- |" + " ---: |" * len(loads))
    worst = 0.0
    for name, size in CASES:
        x = np.random.default_rng(0).standard_normal((size, size), np.float32) / size**0.5
        calls: list[Callable[[], object]] = [
            partial(tdl.compile(SOURCE, target=target, sizes={"N": size})[name], x, out=np.empty_like(x))
            for target in ("llvm", "llvm -threads=1")
        ]
        cells = []
        for load in loads:
            with busy_processes(load):
                threaded, single = calls_per_second(calls)
            cells.append(f"{threaded:,.0f} / {single:,.0f}")
            worst = max(worst, single / threaded)
        print(f"| {name}, {size} × {size} |", " | ".join(cells), "|", flush=True)
    if worst > MOST_SLOWDOWN:
        sys.exit(f"threads took {worst:.1f} times as long as one thread")


if __name__ == "__main__":
    main()
