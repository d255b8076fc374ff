"""The cell magic `%%tdl`, for Jupyter and IPython."""

import argparse
import shlex
from typing import Any

from ._errors import Error
from ._library import compile


def _size(text: str) -> tuple[str, int]:
    name, _, size = text.partition("=")
    return name, int(size)


def register(shell: Any) -> None:
    parser = argparse.ArgumentParser("%%tdl", description="Compiles the cell, and binds each `export def`.")
    parser.add_argument("name", nargs="?", help="bind the library to this name instead")
    parser.add_argument("--target", default="llvm")
    parser.add_argument("--size", action="append", type=_size, default=[], metavar="N=128")
    parser.add_argument("--find-nan", action="store_true")

    def tdl(line: str, cell: str) -> None:
        try:
            options = parser.parse_args(shlex.split(line))
        except SystemExit:
            return  # it has said why
        try:
            # The empty line stands for the magic's own, so that messages count lines as the notebook does.
            library = compile(
                "\n" + cell, target=options.target, sizes=dict(options.size), find_nan=options.find_nan
            )
        except Error as error:
            raise error.with_traceback(None) from None
        exports = {name: library[name] for name in library}
        shell.push({options.name: library} if options.name else exports)

    tdl.__doc__ = parser.format_help()
    shell.register_magic_function(tdl, "cell")
