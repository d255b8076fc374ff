"""Assembles PTX for sm_80 and sm_90: the workloads', in which nothing may spill, and every file in a folder.

usage: assemble.py PTXAS TDL FOLDER
"""

import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
ARCHITECTURES = ["sm_80", "sm_90"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tdl-ptxas"
sys.path.insert(0, str(BENCHMARKS))

from gpu_sizes import LARGE  # noqa: E402


def output_of(*command: str | Path, given: str | None = None) -> str:
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr[:2000])
    return done.stdout + done.stderr


def assemble(ptxas: str, version: str, ptx: str, options: list[str]) -> str:
    """Returns ptxas's report. It is slow, so the report is kept for the same text and options."""
    kept = CACHE / hashlib.sha256(repr((version, options, ptx)).encode()).hexdigest()
    if not kept.exists():
        partial = kept.with_suffix(f".{os.getpid()}")
        report = output_of(ptxas, "--verbose", *options, "-o", partial, "-", given=ptx)
        partial.write_text(report)
        partial.replace(kept)
    return kept.read_text()


def ptx_of(tdl: str, name: str, target: str) -> str:
    sizes = (f"--size={size}={value}" for size, value in LARGE[name].items())
    return output_of(
        tdl, "compile", BENCHMARKS / f"workloads/{name}.tdl", "--target", target, "--emit=ptx", *sizes
    )


def main() -> int:
    ptxas, tdl, folder = sys.argv[1:]
    CACHE.mkdir(parents=True, exist_ok=True)
    version, failures = output_of(ptxas, "--version"), []
    workloads = [(name, "cuda") for name in LARGE] + [("matmul", "cuda -tf32"), ("conv2d", "cuda -tf32")]
    jobs = [(f"{name} on {target}", ptx_of(tdl, name, target), True) for name, target in workloads]
    jobs += [(str(path), path.read_text(), False) for path in sorted(Path(folder).glob("*.ptx"))]
    for label, ptx, is_workload in jobs:
        for architecture in ARCHITECTURES:
            try:
                report = assemble(
                    ptxas, version, ptx, [f"-arch={architecture}", "-O3" if is_workload else "-O0"]
                )
            except RuntimeError as error:
                failures.append(f"{label}, {architecture}: {error}")
                continue
            spills = re.findall(r"properties for (\S+)\s.* (\d+) bytes spill stores", report)
            if is_workload and not spills:
                failures.append(f"{label}, {architecture}: ptxas reports on no kernel")
            failures += [
                f"{label}, {architecture}: {kernel} spills {count} bytes"
                for kernel, count in spills
                if is_workload and int(count)
            ]
    print(
        "".join(f"FAIL {failure}\n" for failure in failures)
        + f"{len(jobs)} modules, {len(failures)} failures"
    )
    return 1 if failures or len(jobs) == len(workloads) else 0


if __name__ == "__main__":
    sys.exit(main())
