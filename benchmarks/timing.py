"""Runs one heat: checks each contestant's results, then times them in turns."""

import multiprocessing
import statistics
import sys
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import NoReturn

import numpy as np
from contestants import Heat, Settings, prepare
from inputs import Arrays

ROUNDS, ROUND_SECONDS = 5, 0.25
SETTLE_SECONDS = 0.25  # lets the last contestant's threads stop spinning


@dataclass(frozen=True)
class Timing:
    seconds: float
    compile_seconds: float


def contestant(pipe: Connection, who: str, heat: Heat, expected: Arrays, settings: Settings) -> None:
    runner = prepare(who, heat, expected, settings)
    if runner is None:
        pipe.send(None)
        return
    start = time.perf_counter()
    results = runner.run()
    compile_seconds = runner.compile_seconds or time.perf_counter() - start
    pipe.send(([runner.to_numpy(r) for r in results], compile_seconds))
    while pipe.recv():
        times: list[float] = []
        while sum(times) < ROUND_SECONDS:
            start = time.perf_counter()
            runner.run()
            times.append(time.perf_counter() - start)
        pipe.send(statistics.median(times))


def agrees(results: Arrays, expected: Arrays) -> bool:
    # The f32 bound leaves room for a ReLU input that rounds to the other side of zero.
    return len(results) == len(expected) and all(
        np.linalg.norm(r - e) <= (1e-9 if e.dtype == "float64" else 5e-4) * np.linalg.norm(e)
        for r, e in zip(results, expected)
    )


def give_up(reason: str) -> NoReturn:
    for process in multiprocessing.active_children():
        process.terminate()
    sys.exit(reason)


def run_heat(heat: Heat, entrants: list[str], settings: Settings) -> dict[str, Timing]:
    """The first of the entrants, PyTorch, gives the results that the others must match."""
    expected: Arrays = []
    pipes, compile_seconds = {}, {}
    context = multiprocessing.get_context("spawn")
    for who in entrants:
        ours, theirs = context.Pipe()
        context.Process(target=contestant, args=(theirs, who, heat, expected, settings), daemon=True).start()
        theirs.close()
        try:
            reply = ours.recv()
        except EOFError:
            give_up(f"{heat.name}: {who} failed to run")
        if reply:
            expected = expected or reply[0]
            if not agrees(reply[0], expected):
                give_up(f"{heat.name}: the result from {who} differs from PyTorch's")
            pipes[who], compile_seconds[who] = ours, reply[1]
    best = dict.fromkeys(pipes, float("inf"))
    for _ in range(ROUNDS):
        for who, pipe in pipes.items():
            time.sleep(SETTLE_SECONDS)
            pipe.send(True)
            best[who] = min(best[who], pipe.recv())
    for pipe in pipes.values():
        pipe.send(False)
    return {who: Timing(best[who], compile_seconds[who]) for who in pipes}
