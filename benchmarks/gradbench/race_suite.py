"""Races TDL against other GradBench tools on one thread. README.md describes the method."""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# The options that make each eval send a small, a middle and a large input.
SIZES = {
    "ba": ["--min 1 --max 1", "--min 4 --max 4", "--min 10 --max 10"],
    "gmm": ["-d 2 -k 5", "-d 20 -k 10", "-d 64 -k 10"],
    "ht": ["--model small --min 1 --max 1", "--model small --min 6 --max 6", "--model big --min 6 --max 6"],
    "kmeans": ["-k 10 -n 1000 -d 8", "-k 100 -n 10000 -d 8", "-k 1000 -n 10000 -d 16"],
    "llsq": ["-n 16", "-n 1024", "-n 16392"],
    "lse": ["-n 2500", "-n 20000", "-n 160000"],
    "lstm": ["-l 2 -c 1024", "-l 4 -c 4096", "-l 6 -c 8192"],
    "ode": ["-n 1000 -s 1", "-n 10000 -s 10", "-n 100000 -s 100"],
    "particle": [""],
    "saddle": [""],
    "det": ["-l 5", "-l 7", "-l 9"],
}
APART = ("saddle", "det")
VALUES = ("objective", "primal", "cost")
CLOSED_FORMS = {("manual", "ode", "gradient")}
ROUNDS, RUNS = 2, {"min_runs": 2, "min_seconds": 0.05}
TOLERANCE = 1e-8


@dataclass(frozen=True)
class Heat:
    message: dict[str, Any]
    seconds: dict[str, float]
    outputs: dict[str, Any]

    @property
    def rival(self) -> str:
        return min((who for who in self.seconds if who != "tdl"), key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.rival] / self.seconds["tdl"]


@dataclass(frozen=True)
class Party:
    """An eval or a tool, at the other end of the protocol."""

    process: subprocess.Popen[str]

    def send(self, line: str) -> None:
        print(line, file=self.process.stdin, flush=True)

    def messages(self) -> Iterator[dict[str, Any]]:
        return map(json.loads, self.process.stdout or ())

    def ask(self, line: str) -> dict[str, Any]:
        self.send(line)
        for reply in self.messages():
            return reply
        sys.exit(f"{self.process.args!r} ended without an answer")


@contextmanager
def started(command: list[str], folder: Path) -> Iterator[Party]:
    with subprocess.Popen(
        command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield Party(process)


def numbers(output: Any) -> Any:
    if isinstance(output, dict):
        return [part for key in sorted(output) for part in numbers(output[key])]
    return [np.asarray(output, float)]


def agrees(output: Any, expected: Any) -> bool:
    ours, theirs = numbers(output), numbers(expected)
    return len(ours) == len(theirs) and all(
        a.shape == b.shape and np.linalg.norm(a - b) <= TOLERANCE * np.linalg.norm(b)
        for a, b in zip(ours, theirs)
    )


def run_heat(message: dict[str, Any], tools: dict[str, Party]) -> Heat:
    title = f"{message['module']} {message['function']} {message['description']}"
    line = json.dumps(message | {"input": message["input"] | RUNS})
    entrants = [who for who in tools if (who, message["module"], message["function"]) not in CLOSED_FORMS]
    if entrants == ["tdl"]:
        sys.exit(f"{title}: no peer has it")
    heat = Heat(message, dict.fromkeys(entrants, float("inf")), {})
    for who in entrants * ROUNDS:
        reply = tools[who].ask(line)
        if not reply["success"]:
            sys.exit(f"{title}: {who} failed: {reply.get('error')}")
        median = statistics.median(
            each["nanoseconds"] for each in reply["timings"] if each["name"] == "evaluate"
        )
        heat.seconds[who] = min(heat.seconds[who], median / 1e9)
        heat.outputs[who] = reply["output"]
    for who, output in heat.outputs.items():
        if not agrees(heat.outputs["tdl"], output):
            sys.exit(f"{title}: TDL's output differs from {who}'s")
    times = ", ".join(f"{who} {seconds * 1e6:.1f}" for who, seconds in heat.seconds.items())
    print(f"{title}: {heat.ratio:.2f} ({times} µs)", file=sys.stderr)
    return heat


def run_eval(name: str, command: str, commands: dict[str, list[str]], suite: Path) -> list[Heat]:
    """Acts as the eval's tool: every tool gets each input, and the eval validates TDL's output."""
    heats = []
    with ExitStack() as stack:
        tools = {}
        for who, words in commands.items():
            tool = stack.enter_context(started(words, suite))
            tool.ask(json.dumps({"id": 0, "kind": "start", "eval": name}))
            reply = tool.ask(json.dumps({"id": 1, "kind": "define", "module": name}))
            if reply["success"]:
                tools[who] = tool
            elif who == "tdl":
                sys.exit(reply["error"])
        for size in SIZES[name]:
            with started(shlex.split(f"{command.replace('{}', name)} {size}"), suite) as source:
                for message in source.messages():
                    reply = {"id": message["id"], "success": True}
                    if message["kind"] == "evaluate":
                        heats.append(run_heat(message, tools))
                        reply["output"] = heats[-1].outputs["tdl"]
                    elif message["kind"] == "analysis" and not message["valid"]:
                        sys.exit(f"{name} {size}: the eval refuses TDL's output: {message.get('error')}")
                    if message["kind"] != "end":
                        source.send(json.dumps(reply))
            if source.process.returncode != 0:
                sys.exit(f"{name} {size}: the eval failed")
    return heats


def cells(ratios: list[float], detail: bool = True) -> str:
    each = ", ".join(f"{ratio:.2f}" for ratio in ratios) if detail else ""
    return f"{statistics.geometric_mean(ratios):.2f} | {each}" if ratios else " | "


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "evals", nargs="*", metavar="EVAL", help=f"some of {', '.join(SIZES)}; by default all"
    )
    parser.add_argument("--tdl", required=True, help="the compiler")
    parser.add_argument("--suite", required=True, type=Path, help="the folder in which the commands run")
    parser.add_argument(
        "--eval", required=True, metavar="COMMAND", help="starts an eval, whose name replaces {}"
    )
    parser.add_argument("--peer", required=True, action="append", nargs=2, metavar=("NAME", "COMMAND"))
    options = parser.parse_args()
    if unknown := [name for name in options.evals if name not in SIZES]:
        parser.error(f"there is no race for {', '.join(unknown)}")
    compiler = os.path.abspath(options.tdl) if os.sep in options.tdl else options.tdl
    commands = {"tdl": [sys.executable, "-B", str(Path(__file__).resolve().with_name("tool.py")), compiler]}
    commands |= {who: shlex.split(command) for who, command in options.peer}
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    rows = []
    means: tuple[list[float], list[float]] = [], []
    for name in options.evals or SIZES:
        heats = run_eval(name, options.eval, commands, options.suite)
        values = [heat for heat in heats if heat.message["function"] in VALUES]
        derivatives = [heat for heat in heats if heat.message["function"] not in VALUES]
        ratios = [[heat.ratio for heat in part] for part in (values, derivatives)]
        for mean, part in zip(means, ratios):
            if part and name not in APART:
                mean.append(statistics.geometric_mean(part))
        rivals = ", ".join(dict.fromkeys(heat.rival for heat in derivatives))
        rows.append(f"| {name} | {cells(ratios[0])} | {cells(ratios[1])} | {rivals} |")
    print(
        "| eval | value | each | derivative | each | fastest derivative |",
        "| --- " * 6 + "|",
        *rows,
        sep="\n",
    )
    overall = " | ".join(cells(mean, detail=False) for mean in means)
    print(f"| geometric mean, without {' and '.join(APART)} | {overall} | |")


if __name__ == "__main__":
    main()
