#!/usr/bin/env python3
"""Check a `tdl` executable against the conformance cases. Needs NumPy.

    check.py build/tdl                     every group, on the interpreter and on llvm
    check.py build/tdl operators/softmax   the cases whose group/name contains that text
    check.py build/tdl --targets cuda

GROUP.tdl holds the cases, each from its `# case:` line to the next, each defining `f`. GROUP.npz holds
CASE/in/NAME, the expected CASE/out/LEAF, and for the gradient CASE/d_result/LEAF and CASE/grad/NAME. The gradient
is checked by running the source that `tdl grad` prints. A case with a `# fails: WORDS` line must instead exit
with status 1, and its error must name each word and the line marked `# here`.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

TOLERANCE = {"float32": 1e-4, "float64": 1e-9}
TIMEOUT_S = 30
Arrays = dict[str, np.ndarray]


class Failure(Exception):
    pass


@dataclass
class Case:
    name: str
    source: str
    arrays: Arrays

    def part(self, kind: str) -> Arrays:
        return {k.split("/", 1)[1]: v for k, v in self.arrays.items() if k.startswith(kind + "/")}


def read_cases(folder: Path) -> list[Case]:
    cases = []
    for path in sorted(folder.glob("*.tdl")):
        data = dict(np.load(path.with_suffix(".npz")))
        for source in re.split(r"(?m)^(?=# case: )", path.read_text(encoding="utf-8"))[1:]:
            name = source.split()[2]
            arrays = {k.split("/", 1)[1]: v for k, v in data.items() if k.startswith(name + "/")}
            cases.append(Case(f"{path.stem}/{name}", source, arrays))
    return cases


def call(*command: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run([str(c) for c in command], capture_output=True, text=True, timeout=TIMEOUT_S)
    except subprocess.TimeoutExpired:
        raise Failure(f"`tdl {command[1]}` gave no answer in {TIMEOUT_S} s") from None
    if done.returncode != status:
        raise Failure(f"`tdl {command[1]}` exited with {done.returncode}: {done.stderr.strip()[:300]}")
    return done


def compare(label: str, got: np.ndarray | None, want: np.ndarray) -> None:
    if got is None:
        raise Failure(f"{label} is missing")
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        raise Failure(f"{label} is {got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}")
    if tolerance := TOLERANCE.get(want.dtype.name):
        scale = max(np.abs(want[np.isfinite(want)]).max(initial=0), 1e-2)
        same = np.isclose(got, want, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
    else:
        same = got == want
    if not same.all():
        at = tuple(int(i) for i in np.argwhere(~same)[0])
        raise Failure(f"{label}{list(at)} is {got[at]}, expected {want[at]}")


def write_arguments(folder: Path, arrays: Arrays) -> list[str]:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return [f"{name}={folder / name}.npy" for name in arrays]


def check_error(case: Case, words: list[str], stderr: str) -> None:
    line = next(n for n, text in enumerate(case.source.splitlines(), 1) if text.endswith("# here"))
    if f"case.tdl:{line}:" not in stderr:
        raise Failure(f"the error does not point at line {line}: {stderr.strip()[:300]}")
    messages = " ".join(re.findall(r"\b(?:error|note|help): (.*)", stderr))
    if missing := [word for word in words if word not in messages]:
        raise Failure(f"the error does not name {missing}: {stderr.strip()[:300]}")


def check(tdl: Path, case: Case, target: str, folder: Path) -> None:
    source, out = folder / "case.tdl", folder / "out.npz"
    source.write_text(case.source, encoding="utf-8")
    options = [*write_arguments(folder, case.part("in")), "--target", target, "-o", out]
    if fails := re.search(r"(?m)^# fails:(.*)", case.source):
        return check_error(case, fails[1].split(), call(tdl, "run", source, "f", *options, status=1).stderr)

    call(tdl, "run", source, "f", *options)
    got = dict(np.load(out))
    for leaf, want in case.part("out").items():
        compare(f"result {leaf}", got.get(leaf), want)

    if gradients := case.part("grad"):
        printed = call(tdl, "grad", source, "f", "--wrt", ",".join(gradients)).stdout
        if re.search(r"\b(grad|value_and_grad|vjp|jvp|jacobian|hessian)\(", re.sub("#.*", "", printed)):
            raise Failure("the printed gradient still calls a derivative operator")
        (folder / "grad.tdl").write_text(printed, encoding="utf-8")
        if cotangent := case.part("d_result"):
            np.savez(folder / "d_result.npz", **cotangent)
            options.insert(0, f"d_result={folder / 'd_result.npz'}")
        call(tdl, "run", folder / "grad.tdl", "f_grad", *options)
        got = dict(np.load(out))
        for position, (name, want) in enumerate(gradients.items(), 1):
            compare(f"d_{name}", got.get(str(position)), want)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tdl", type=Path)
    parser.add_argument("only", nargs="*")
    parser.add_argument("--targets", default="interp,llvm")
    parser.add_argument("--cases", type=Path, default=Path(__file__).parent)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_intermixed_args()
    cases = [c for c in read_cases(args.cases) if not args.only or any(text in c.name for text in args.only)]

    def passes(case: Case) -> bool:
        for target in args.targets.split(","):
            with tempfile.TemporaryDirectory() as folder:
                try:
                    check(args.tdl.resolve(), case, target, Path(folder))
                except (Failure, OSError) as failure:
                    print(f"FAIL {case.name} [{target}]: {failure}", flush=True)
                    return False
        return True

    with ThreadPoolExecutor(args.jobs) as pool:
        passed = sum(pool.map(passes, cases))
    print(f"{passed} passed, {len(cases) - passed} failed")
    return 0 if cases and passed == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
