"""A GradBench tool: it answers an eval's messages, a line of JSON for each, with TDL."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from compiled import Compiled
from messages import EVALS, call_for


class Tool:
    def __init__(self, tdl: str, target: str, folder: Path) -> None:
        self._tdl, self._target, self._folder = tdl, target, folder
        self._modules: dict[str, Compiled] = {}

    def answer(self, message: dict[str, Any]) -> dict[str, Any]:
        try:
            match message["kind"]:
                case "start":
                    return {"tool": "tdl"}
                case "define":
                    self._module(message["module"])
                    return {"success": True}
                case "evaluate":
                    return self._evaluate(message["module"], message["function"], message["input"])
                case _:
                    return {}
        except KeyError as error:
            return {"success": False, "error": f"the message lacks {error}"}
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            return {"success": False, "error": str(error)}

    def _module(self, name: str) -> Compiled:
        if name not in EVALS:
            raise ValueError(f"there is no module '{name}'; there are {', '.join(EVALS)}")
        if name not in self._modules:
            self._modules[name] = Compiled(self._tdl, name, self._target, self._folder)
        return self._modules[name]

    def _evaluate(self, name: str, function: str, given: Any) -> dict[str, Any]:
        module, call = self._module(name), call_for(name, function, given)
        runs = given if isinstance(given, dict) else {}
        results, times = module.time(
            call.export, call.arguments, runs.get("min_runs", 1), runs.get("min_seconds", 0)
        )
        timings = [{"name": "evaluate", "nanoseconds": time} for time in times]
        return {"success": True, "output": call.output(*results), "timings": timings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdl", help="the compiler")
    parser.add_argument("--multithreaded", action="store_true", help="use every core, and not one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tool = Tool(options.tdl, "llvm" if options.multithreaded else "llvm -threads=1", Path(folder))
        for line in sys.stdin:
            message = json.loads(line)
            if message["kind"] == "end":
                break
            print(json.dumps({"id": message["id"]} | tool.answer(message)), flush=True)


if __name__ == "__main__":
    main()
