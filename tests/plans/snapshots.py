"""Compares the plans of the core and wide workloads, at their race sizes, with the snapshots here.

It also requires that every benchmark can be planned for any size.
"""

import argparse
import difflib
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
# A named CPU has the same caches and vectors on every machine.
TARGET = "llvm -mtriple=x86_64-linux-gnu -mcpu=znver4"
sys.path.insert(0, str(HERE.parents[1] / "benchmarks"))

from fields import BY_NAME, FIELDS, Workload  # noqa: E402


def plan_of(tdl: str, workload: Workload) -> str:
    options = ["--emit", "plan", "--target", TARGET, *workload.size_options()]
    done = subprocess.run(
        [tdl, "compile", workload.source, *options], stdout=subprocess.PIPE, encoding="utf-8"
    )
    if done.returncode != 0:
        sys.exit(f"{workload.name} did not compile")
    return done.stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdl", help="the compiler")
    parser.add_argument("--update", action="store_true", help="rewrite the snapshots that differ")
    options = parser.parse_args()
    plans = {f"{w.name}.txt": plan_of(options.tdl, w) for w in FIELDS["core"] + FIELDS["wide"]}
    for workload in BY_NAME.values():
        plan_of(options.tdl, replace(workload, sizes={}))
    snapshots = {path.name: path.read_text("utf-8") for path in HERE.glob("*.txt")}
    changed = sorted(name for name in plans | snapshots if plans.get(name) != snapshots.get(name))
    for name in changed:
        if not options.update:
            before, after = (texts.get(name, "").splitlines(keepends=True) for texts in (snapshots, plans))
            sys.stdout.writelines(difflib.unified_diff(before, after, f"tests/plans/{name}", "now"))
        elif name in plans:
            (HERE / name).write_text(plans[name], "utf-8")
        else:
            (HERE / name).unlink()
    print(f"{len(changed)} of {len(plans)} plans changed")
    if changed and not options.update:
        print(f"If that is meant, run: {sys.executable} {HERE / 'snapshots.py'} {options.tdl} --update")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
