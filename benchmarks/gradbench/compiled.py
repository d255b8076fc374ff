"""Compiles an eval for all sizes, and times its exports through the C interface."""

import ctypes
import json
import os
import shlex
import subprocess
from collections.abc import Iterator
from ctypes import c_char_p, c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
ELEMENTS = {"f64": "float64", "i64": "int64", "i32": "int32", "bool": "bool"}
MOST_SIZES = 256  # of all the axes of one export's parameters and results
CHUNK = 65536  # timings that one call of `repeat` can return


def run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.strip())


def leaves(kind: dict[str, Any], value: Any = None) -> Iterator[tuple[dict[str, Any], Any]]:
    """Each tensor of a described type, with its part of `value`."""
    if kind["kind"] == "tensor":
        yield kind, value
    for field in kind.get("fields", ()):
        yield from leaves(field["type"], value[field["name"]])
    for element in kind.get("elements", ()):
        yield from leaves(element)


def address(array: Any) -> c_void_p:
    return c_void_p(array.ctypes.data)


class Compiled:
    def __init__(self, tdl: str, name: str, target: str, folder: Path) -> None:
        library, timer = folder / f"lib{name}.so", folder / "repeat.so"
        run(tdl, "compile", HERE / "evals" / f"{name}.tdl", "--target", target, "-o", library)
        if not timer.exists():
            run(
                *shlex.split(os.environ.get("CC", "cc")),
                "-O2",
                "-shared",
                "-fPIC",
                HERE / "repeat.c",
                "-o",
                timer,
            )
        self._repeat = ctypes.CDLL(str(timer)).repeat
        self._repeat.restype = c_int64
        handle = ctypes.CDLL(str(library))
        self._infer, self._shapes, self._call, describe, self._last_error = (
            handle[f"{name}_{helper}"]
            for helper in ("tdl_infer", "tdl_shapes", "tdl_call", "tdl_describe", "last_error")
        )
        describe.restype = self._last_error.restype = c_char_p
        self._functions: list[dict[str, Any]] = json.loads(describe())["functions"]

    def time(
        self, export: str, values: dict[str, Any], runs: int, seconds: float
    ) -> tuple[list[Any], list[int]]:
        """The result's leaves, and the nanoseconds of each of at least `runs` calls that fill `seconds`."""
        position = [function["name"] for function in self._functions].index(export)
        pointers, _inputs, results = self._arguments(position, values)
        times: list[int] = []
        chunk = np.empty(CHUNK, np.int64)
        while len(times) < max(runs, 1) or sum(times) < seconds * 1e9:
            left = c_int64(max(runs - len(times), 1)), c_int64(int(seconds * 1e9) - sum(times))
            count = self._repeat(
                self._call, position, address(pointers), *left, address(chunk), c_int64(CHUNK)
            )
            self._check(count >= 0)
            times += chunk[:count].tolist()
        return results, times

    def _arguments(self, position: int, values: dict[str, Any]) -> tuple[Any, list[Any], list[Any]]:
        """The pointers that a call takes, and the inputs and results that they point to."""
        function = self._functions[position]
        given = [
            (parameter["name"], leaf, np.asarray(value, ELEMENTS[leaf["element"]], order="C"))
            for parameter in function["parameters"]
            for leaf, value in leaves(parameter["type"], values[parameter["name"]])
        ]
        for name, leaf, array in given:
            if array.ndim != len(leaf["shape"]):
                raise ValueError(f"{name} must have {len(leaf['shape'])} axes, but it has {array.ndim}")
        inputs = [np.array(-1, np.int64) for _ in function["sizes"]] + [array for _, _, array in given]
        outputs = [leaf for leaf, _ in leaves(function["result"])]
        pointers = np.array([array.ctypes.data for array in inputs] + [0] * len(outputs), np.uintp)

        actual = np.array([size for array in inputs for size in array.shape], np.int64)
        required = np.zeros(MOST_SIZES, np.int64)
        self._check(self._infer(position, address(pointers), address(actual)) == 0)
        self._check(self._shapes(position, address(pointers), address(required)) == 0)
        sizes = iter(required.tolist())
        for name, leaf, array in given:
            if array.shape != (shape := tuple(next(sizes) for _ in leaf["shape"])):
                raise ValueError(f"{name} must have the shape {shape}, but it has {array.shape}")
        results = [
            np.zeros([next(sizes) for _ in leaf["shape"]], ELEMENTS[leaf["element"]]) for leaf in outputs
        ]
        pointers[len(inputs) :] = [array.ctypes.data for array in results]
        return pointers, inputs, results

    def _check(self, succeeded: bool) -> None:
        if not succeeded:
            raise RuntimeError(self._last_error().decode())
