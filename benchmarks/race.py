"""Races libraries built by `tdl compile` against PyTorch, torch.compile, JAX and Apache TVM on the CPU.

Each contestant has a process of its own, and they take turns. A time is the best of five rounds' medians.
Every result must agree with PyTorch's. The ratio is the fastest peer's time over TDL's: above 1, TDL wins.
"""

import argparse
import os
import sys
from pathlib import Path

import report
from contestants import FIXED, PEERS, SYMBOLIC, TVM_WORKLOADS, Heat, Settings
from inputs import WORKLOADS
from timing import run_heat


def workload(text: str) -> tuple[str, dict[str, int]]:
    name, _, changes = text.partition(":")
    if name not in WORKLOADS:
        raise argparse.ArgumentTypeError(f"there is no workload '{name}'; there are {', '.join(WORKLOADS)}")
    sizes = dict(WORKLOADS[name][0])
    for size, _, value in (change.partition("=") for change in changes.split(",") if change):
        if size not in sizes or not value.isdecimal() or int(value) == 0:
            raise argparse.ArgumentTypeError(f"{name} takes positive numbers for {', '.join(sizes)}")
        sizes[size] = int(value)
    return name, sizes


def peers(text: str) -> list[str]:
    names = set(filter(None, text.split(",")))
    if unknown := names.difference(PEERS):
        raise argparse.ArgumentTypeError(f"there is no peer '{min(unknown)}'; there are {', '.join(PEERS)}")
    return [peer for peer in PEERS if peer in names or peer == "torch"]


def output_file(text: str) -> Path:
    if not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder '{Path(text).parent}'")
    return Path(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "benchmarks/run", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("workloads", nargs="*", type=workload, help="NAME, or NAME:B=3,N=100 for other sizes; by default all")
    add("--peers", type=peers, default=PEERS, help="besides eager PyTorch; by default torch.compile,jax,tvm")
    add("--symbolic", action="store_true", help="also time each library compiled for all sizes")
    add("--tvm-seconds", type=float, default=240, help="TVM's search on all workloads, earlier runs included")
    add("--table", type=output_file, metavar="FILE", help="write the results as a Markdown table")
    add("--chart", type=output_file, metavar="FILE", help="write the results as an SVG chart")
    add("--tdl", type=Path, required=True, help=argparse.SUPPRESS)
    add("--tvm-packages", type=Path, required=True, help=argparse.SUPPRESS)
    add("--tvm-schedules", type=Path, required=True, help=argparse.SUPPRESS)
    return parser.parse_args()


def favour_the_peers() -> None:
    """Spares them a page fault on every result, and gives conda's torch.compile its vector maths."""
    os.environ.update(MALLOC_ARENA_MAX="1", MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(2**32))
    if (sleef := Path(sys.prefix, "lib/libsleef.so")).exists():
        os.environ["LD_PRELOAD"] = str(sleef)


def main() -> None:
    options = parse_options()
    favour_the_peers()
    field = [*options.peers, FIXED, *[SYMBOLIC] * options.symbolic]
    tvm_share = options.tvm_seconds / len(TVM_WORKLOADS)
    settings = Settings(options.tdl, options.tvm_packages, options.tvm_schedules, tvm_share)
    print(report.heading(field), flush=True)
    rows = []
    for name, sizes in options.workloads or map(workload, WORKLOADS):
        changes = [f"{size}={value}" for size, value in sizes.items() if value != WORKLOADS[name][0][size]]
        heat = Heat(name, sizes, WORKLOADS[name][1](**sizes))
        rows.append(report.Row(" ".join([name, *changes]), run_heat(heat, field, settings)))
        print(report.line(rows[-1], field), flush=True)
    print(report.summary(rows))
    if options.table:
        options.table.write_text(report.table(rows, field), "utf-8")
    if options.chart:
        options.chart.write_text(report.chart(rows, options.peers), "utf-8")


if __name__ == "__main__":
    main()
