"""Checks the programs of examples/pretrained against transformers and timm on the published weights, then
times them against PyTorch and ONNX Runtime. Fails if a result differs."""

import argparse
import multiprocessing
import os
import sys

from race import favour_the_peers

HEATS = ["gpt2", "fine_tune", "bert", "resnet"]


def print_peak_memory() -> None:
    """Of the whole example. A child starts with its parent's peak, so this process loads no framework."""
    example = [
        sys.executable,
        "examples/pretrained/generate.py",
        "Alan Turing theorized that computers would",
    ]
    _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, example), 0)
    if status:
        sys.exit("the example failed")
    print(f"GPT-2: peak memory {usage.ru_maxrss * 1024 / 1e6:.0f} MB", flush=True)


def perform(name: str) -> None:
    import heats
    import record

    record.main() if name == "record" else getattr(heats, name)()


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks/pretrained/run", description=__doc__)
    parser.add_argument("heats", nargs="*", help=f"among {', '.join(HEATS)}; by default all")
    parser.add_argument(
        "--record", action="store_true", help="instead, rewrite what tests/pretrained expects"
    )
    options = parser.parse_args()
    if unknown := set(options.heats).difference(HEATS):
        parser.error(f"there is no heat '{min(unknown)}'; there are {', '.join(HEATS)}")

    names = ["record"] if options.record else options.heats or HEATS
    if "gpt2" in names:
        print_peak_memory()
    favour_the_peers()
    for name in names:
        process = multiprocessing.get_context("spawn").Process(target=perform, args=(name,))
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"{name} failed")


if __name__ == "__main__":
    main()
