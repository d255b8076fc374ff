"""Races libraries built by `tdl compile` against PyTorch, torch.compile, JAX and Apache TVM on the CPU.

Each contestant has a process of its own, and they take turns. A time is the best of five rounds' medians.
Every result must agree with PyTorch's. The ratio is the fastest peer's time over TDL's: above 1, TDL wins.
"""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path

import report
from contestants import FIXED, PEERS, SYMBOLIC, TVM_WORKLOADS, Heat, Settings
from fields import BY_NAME, FIELDS, Workload
from timing import run_heat

TVM_SECONDS = 240


def workload(text: str) -> Workload:
    name, _, changes = text.partition(":")
    if name not in BY_NAME:
        raise argparse.ArgumentTypeError(f"there is no workload '{name}'; there are {', '.join(BY_NAME)}")
    sizes = dict(BY_NAME[name].sizes)
    for size, _, value in (change.partition("=") for change in changes.split(",") if change):
        if size not in sizes or not value.isdecimal() or int(value) == 0:
            raise argparse.ArgumentTypeError(f"{name} takes positive numbers for {', '.join(sizes)}")
        sizes[size] = int(value)
    return replace(BY_NAME[name], sizes=sizes)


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
    add("workloads", nargs="*", type=workload, help="NAME from any field, or NAME:B=3,N=100 for other sizes")
    add("--field", choices=FIELDS, default="core", help="the workloads, if none is named; by default core")
    add(
        "--peers",
        type=peers,
        help="of torch.compile,jax,tvm, besides eager PyTorch; by default the first two",
    )
    add("--symbolic", action="store_true", help="also time each library compiled for all sizes")
    add("--tvm-seconds", type=float, help="race TVM, with this much search in all, earlier runs included")
    add("--table", type=output_file, metavar="FILE", help="write the results as a Markdown table")
    add("--chart", type=output_file, metavar="FILE", help="write the results as an SVG chart")
    add("--tdl", type=Path, required=True, help=argparse.SUPPRESS)
    add("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.workloads = options.workloads or FIELDS[options.field]
    options.peers = options.peers or peers("torch.compile,jax" + ",tvm" * (options.tvm_seconds is not None))
    if "tvm" in options.peers and TVM_WORKLOADS.isdisjoint(w.name for w in options.workloads):
        print("TVM has none of these workloads, so it does not race.", file=sys.stderr)
        options.peers.remove("tvm")
    return options


def favour_the_peers() -> None:
    """Spares them a page fault on every result, and gives conda's torch.compile its vector maths."""
    os.environ["TDL_CACHE_MB"] = "0"  # so that compile times are cold
    os.environ.update(MALLOC_ARENA_MAX="1", MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(2**32))
    if (sleef := Path(sys.prefix, "lib/libsleef.so")).exists():
        os.environ["LD_PRELOAD"] = str(sleef)


def main() -> None:
    options = parse_options()
    favour_the_peers()
    entrants = [*options.peers, FIXED, *[SYMBOLIC] * options.symbolic]
    tvm_seconds = TVM_SECONDS if options.tvm_seconds is None else options.tvm_seconds
    settings = Settings(options.tdl, options.cache, tvm_seconds / len(TVM_WORKLOADS))
    print(report.heading(entrants), flush=True)
    rows = []
    for chosen in options.workloads:
        usual = BY_NAME[chosen.name].sizes
        changes = [f"{size}={value}" for size, value in chosen.sizes.items() if value != usual[size]]
        heat = Heat(chosen.name, chosen.folder, chosen.sizes, chosen.make_arguments())
        rows.append(report.Row(" ".join([heat.name, *changes]), run_heat(heat, entrants, settings)))
        print(report.line(rows[-1], entrants), flush=True)
    print(report.summary(rows))
    if options.table:
        options.table.write_text(report.table(rows, entrants), "utf-8")
    if options.chart:
        options.chart.write_text(report.chart(rows, options.peers), "utf-8")


if __name__ == "__main__":
    main()
