"""Checks TDL's libraries against CasADi's generated C, and times both from C on one thread."""

import argparse
import ctypes
import hashlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from ctypes import c_char_p, c_double, c_longlong, c_void_p
from pathlib import Path
from typing import Any

import casadi
import in_casadi
import numpy as np

HERE = Path(__file__).resolve().parent
CC = ["cc", "-O2", "-march=native", "-shared", "-fPIC"]
ROUNDS, ROUND_SECONDS = 50, 0.002
TOLERANCE = 1e-9
MODELS = [*in_casadi.MODELS, "rod"]
# For each export that is raced: CasADi's function, and the export that makes its arguments after the first.
HEATS = {
    "step": ("step", None),
    "linearise": ("linearise", None),
    "curvature": ("curvature", None),
    "from_pattern": ("entries", "find_pattern"),
    "from_colours": ("entries", "find_colours"),
}


def casadi_library(model: str, name: str, cache: Path) -> Path:
    """It can take minutes to compile, so it is kept for the same models, CasADi, `cc` and CPU."""
    machine = subprocess.check_output([*CC, "-dM", "-E", "-x", "c", "/dev/null"])
    key = hashlib.sha256((HERE / "in_casadi.py").read_bytes() + machine + casadi.__version__.encode())
    library = cache / f"{model}_{name}_{key.hexdigest()[:16]}.so"
    if not library.exists():
        print(f"Compiling CasADi's {model} {name}", file=sys.stderr)
        generator = casadi.CodeGenerator(name)
        generator.add(in_casadi.function(model, name))
        cache.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(".partial")
        subprocess.run(
            [*CC, "-x", "c", "-", "-o", partial, "-lm"], input=generator.dump(), text=True, check=True
        )
        partial.rename(library)
    return library


def pointers(arrays: list[Any], room: int = 0) -> Any:
    return (c_void_p * max(len(arrays), room))(*(array.ctypes.data for array in arrays))


def best_times(contestants: list[Callable[[int], float]]) -> list[float]:
    """For each, the least mean time of a call over many short rounds, taken in turns."""
    counts = [1 + int(ROUND_SECONDS / (run(10) / 10)) for run in contestants]
    rounds = [[run(count) / count for run, count in zip(contestants, counts)] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds)]


def blanks(kind: dict[str, Any]) -> list[Any]:
    """An array for each leaf of a described type."""
    if "shape" in kind:
        return [np.full(kind["shape"], -1, {"f64": np.float64, "i64": np.int64}[kind["element"]])]
    parts = kind.get("elements") or [field["type"] for field in kind["fields"]]
    return [leaf for part in parts for leaf in blanks(part)]


def run_heat(timer: Any, call: Any, exports: list[dict[str, Any]], position: int, peer: Path) -> list[float]:
    export = exports[position]
    peer_name, maker = HEATS[export["name"]]
    generator = np.random.default_rng(0)
    given = export["parameters"][:1] if maker else export["parameters"]
    inputs = [generator.uniform(-0.5, 0.5, each["type"]["shape"]) for each in given]
    made = []
    if maker:
        making = [each["name"] for each in exports].index(maker)
        made = blanks(exports[making]["result"])
        call(making, pointers(inputs + made))
    ours, theirs = blanks(export["result"]), blanks(export["result"])
    library = ctypes.CDLL(str(peer))
    needs = [c_longlong() for _ in range(4)]
    library[peer_name + "_work"](*map(ctypes.byref, needs))
    parameters, results, integers, floats = (need.value for need in needs)
    generated, arguments = library[peer_name], pointers(inputs + made + ours)
    work = (
        pointers(inputs, parameters),
        pointers(theirs, results),
        (c_longlong * integers)(),
        (c_double * floats)(),
    )
    contestants: list[Callable[[int], float]] = [
        lambda calls: timer.time_tdl(call, position, arguments, calls),
        lambda calls: timer.time_casadi(generated, *work, calls),
    ]
    if any(run(1) < 0 for run in contestants):
        sys.exit(f"a call of {export['name']} failed")
    if not all(np.linalg.norm(a - b) <= TOLERANCE * np.linalg.norm(b) for a, b in zip(ours, theirs)):
        sys.exit(f"TDL's {export['name']} differs from CasADi's")
    return best_times(contestants)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdl", help="the compiler")
    parser.add_argument("models", nargs="*", metavar="MODEL", help="quadrotor, arm or rod; by default all")
    parser.add_argument("--cache", required=True, type=Path, help="where CasADi's compiled code is kept")
    options = parser.parse_args()
    if unknown := [name for name in options.models if name not in MODELS]:
        parser.error(f"there is no model {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*CC, HERE / "time_calls.c", "-o", f"{folder}/timer.so"], check=True)
        timer = ctypes.CDLL(f"{folder}/timer.so")
        timer.time_tdl.restype = timer.time_casadi.restype = c_double
        print(
            "| model | function | TDL, µs | CasADi, µs | ratio |",
            "| --- | --- | ---: | ---: | ---: |",
            sep="\n",
        )
        for model in options.models or MODELS:
            path = f"{folder}/lib{model}.so"
            command = [
                options.tdl,
                "compile",
                HERE / f"{model}.tdl",
                "--target",
                "llvm -threads=1",
                "-o",
                path,
            ]
            subprocess.run(command, check=True)
            library = ctypes.CDLL(path)
            describe = library[f"{model}_tdl_describe"]
            describe.restype = c_char_p
            exports = json.loads(describe())["functions"]
            for position, export in enumerate(exports):
                if (name := export["name"]) in HEATS:
                    peer = casadi_library(model, HEATS[name][0], options.cache)
                    ours, theirs = run_heat(timer, library[f"{model}_tdl_call"], exports, position, peer)
                    row = (
                        f"| {model} | {name} | {ours * 1e6:.3f} | {theirs * 1e6:.3f} | {theirs / ours:.2f} |"
                    )
                    print(row, flush=True)


if __name__ == "__main__":
    main()
