import os
from collections.abc import Iterator, Mapping

from ._compiler import Program, Target, build, read_program
from ._device import CudaArray
from ._errors import Error
from ._function import Function, NanFindingFunction
from ._native import Native, release

__all__ = ["CudaArray", "Function", "Library", "compile", "load", "release"]


class Library:
    """A compiled program. Each `export def` is an attribute, and an item by its name."""

    __module__ = "tdl"

    def __init__(self, path: str | os.PathLike[str], _traced: Program | None = None) -> None:
        native = Native(os.fspath(path))
        for position, description in enumerate(native.functions):
            vars(self)[description["name"]] = (
                NanFindingFunction(native, position, _traced) if _traced else Function(native, position)
            )

    def __getattr__(self, name: str) -> Function:
        raise AttributeError(f"the library has no export '{name}'; it has {', '.join(self)}")

    def __getitem__(self, name: str) -> Function:
        function: Function = vars(self)[name]
        return function

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __repr__(self) -> str:
        return f"<tdl.Library of {', '.join(self)}>"


def load(path: str | os.PathLike[str]) -> Library:
    """Opens a shared library that `tdl compile` built. It needs no compiler."""
    return Library(path)


def compile(
    source: str | os.PathLike[str],
    *,
    target: Target = "llvm",
    sizes: Mapping[str, int] | None = None,
    find_nan: bool = False,
) -> Library:
    """Compiles a `.tdl` file, or source text, unless the cache has the result.

    Text finds its imports and data files in the working directory. `target` is as for `tdl compile`, or
    a dict for its JSON form. `sizes` fixes size variables. With `find_nan`, a call whose result holds NaN
    raises an Error that says what made it.
    """
    return library_of(read_program(source, target, sizes), find_nan)


def library_of(program: Program, find_nan: bool = False) -> Library:
    traced = program if find_nan else None
    path = build(program)
    try:
        return Library(path, traced)
    except Error:
        # The cache's copy may be damaged.
        path.unlink(missing_ok=True)
    return Library(build(program), traced)
