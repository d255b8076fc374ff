"""Talks to benchmarks/gradbench/tool.py as an eval would, with inputs small enough to work out directly."""

import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).resolve().parent.parent / "benchmarks" / "gradbench"
MATRIX = np.array([[2.0, -1, 0, 3], [1, 4, 2, -2], [0, 5, -3, 1], [7, 1, 1, 2]])
CLUSTERS = {"points": [[0, 0], [2, 0], [10, 10]], "centroids": [[0, 1], [9, 8]]}

ANSWERS: list[tuple[str, str, Any, Any]] = [
    ("hello", "square", 3.0, 9),
    ("hello", "double", 3.0, 6),
    ("lse", "primal", {"x": [0, math.log(3)]}, math.log(4)),
    ("lse", "gradient", {"x": [0, math.log(3)]}, [0.25, 0.75]),
    ("kmeans", "cost", CLUSTERS, 11),
    ("kmeans", "dir", CLUSTERS, [[-1, 1], [-1, -2]]),
    ("det", "primal", {"A": [5], "ell": 1}, 5),
    ("det", "primal", {"A": MATRIX.ravel().tolist(), "ell": 4}, np.linalg.det(MATRIX)),
    (
        "det",
        "gradient",
        {"A": MATRIX.ravel().tolist(), "ell": 4},
        np.round(np.linalg.det(MATRIX) * np.linalg.inv(MATRIX).T).ravel(),
    ),
    # Runge-Kutta is exact here: element i is the product of x[:i + 1], times 2 ** (i + 1) / (i + 1)!.
    ("ode", "primal", {"x": [1, 2, 3], "s": 2}, [2, 4, 8]),
    ("ode", "gradient", {"x": [1, 2, 3], "s": 2}, [8, 4, 8 / 3]),
]
REFUSALS: list[tuple[str, str, Any, str]] = [
    ("nothing", "primal", {}, "there is no module 'nothing'"),
    ("lse", "hessian", {"x": [1]}, "lse has no function 'hessian'"),
    ("lse", "primal", {}, "lacks 'x'"),
    ("lse", "primal", {"x": [[1]]}, "x must have 1 axes"),
    ("kmeans", "cost", {"points": [[0, 0]], "centroids": [[0]]}, "centroids must have the shape (1, 2)"),
]


def main() -> None:
    tdl = sys.argv[1]
    for source in (FOLDER / "evals").glob("*.tdl"):
        subprocess.run([tdl, "check", source], check=True)

    command = [sys.executable, "-B", str(FOLDER / "tool.py"), tdl]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as tool:
        ids = iter(range(1000))

        def ask(kind: str, **fields: Any) -> Any:
            assert tool.stdout
            message = {"id": next(ids), "kind": kind, **fields}
            print(json.dumps(message), file=tool.stdin, flush=True)
            reply = json.loads(tool.stdout.readline())
            assert reply.pop("id") == message["id"]
            return reply

        assert ask("start", eval="hello") == {"tool": "tdl"}
        assert not ask("define", module="nothing")["success"]
        for module, function, given, expected in ANSWERS:
            assert ask("define", module=module) == {"success": True}
            reply = ask("evaluate", module=module, function=function, input=given)
            assert reply["success"] and np.shape(reply["output"]) == np.shape(expected), reply
            np.testing.assert_allclose(reply["output"], expected, rtol=1e-12, err_msg=f"{module} {function}")
            assert ask("analysis", of=0, valid=True) == {}
        for module, function, given, error in REFUSALS:
            reply = ask("evaluate", module=module, function=function, input=given)
            assert not reply["success"] and error in reply["error"], reply

        def times(runs: int, seconds: float) -> list[int]:
            given = {"x": [1, 2], "min_runs": runs, "min_seconds": seconds}
            timings = ask("evaluate", module="lse", function="primal", input=given)["timings"]
            return [timing["nanoseconds"] for timing in timings if timing["name"] == "evaluate"]

        assert len(times(3, 0)) == 3
        filled = times(1, 0.001)
        assert sum(filled[:-1]) < 1e6 <= sum(filled)
    assert tool.returncode == 0


if __name__ == "__main__":
    main()
