"""The rules for results that go into the caller's memory, on the host or on a device."""

from collections.abc import Callable, Sequence
from typing import Any

from ._errors import ArgumentError
from ._types import Leaf, Shape, spell

Address = Callable[[Any], int]


def check_shapes(leaves: Sequence[Leaf], shapes: Sequence[Shape], places: Sequence[Any]) -> None:
    for leaf, shape, place in zip(leaves, shapes, places):
        if place is not None and place.shape != shape:
            wanted, actual = spell(leaf.element, shape), spell(leaf.element, place.shape)
            raise ArgumentError(f"{leaf.path} must be {wanted}, but it is {actual}")


def clashes(
    leaves: Sequence[Leaf], places: Sequence[Any], inputs: Sequence[Any], address: Address
) -> list[int]:
    """The results that overlap an input without being that whole input, which a library cannot allow.

    All arrays are dense, and a place may be None. Results that overlap each other are an error.
    """
    spans = [(address(each), each.nbytes, k, each) for k, each in enumerate(places) if each is not None]
    spans += [(address(each), each.nbytes, ~k, each) for k, each in enumerate(inputs)]
    found = set()
    unfinished: list[tuple[int, int, int, Any]] = []
    for span in sorted(spans):
        start, length, k, array = span
        unfinished = [other for other in unfinished if other[0] + other[1] > start]
        for other_start, _, j, other in unfinished if length else ():
            if min(j, k) >= 0:
                raise ArgumentError(f"{leaves[j].path} and {leaves[k].path} overlap")
            if max(j, k) >= 0 and (start, array.shape, array.dtype) != (
                other_start,
                other.shape,
                other.dtype,
            ):
                found.add(max(j, k))
        unfinished.append(span)
    return sorted(found)
