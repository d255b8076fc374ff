"""Finds the leaves of a TDL value among Python's tuples, lists and mappings."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ._errors import ArgumentError
from ._types import Group, Leaf, Type, leaves_of

# Stacks the leaves of an array's elements, given how many elements there are.
Stacker = Callable[[Group, Iterator[list[Any]], int], list[Any]]

_MISSING = object()


class _Record:
    """A mapping whose names may have dots, as in `h.3.bias`. Only the entries asked for are fetched."""

    def __init__(self, entries: Mapping[Any, Any], names: dict[str, Any] | None = None) -> None:
        self._entries = entries
        self._names = names if names is not None else {str(key): key for key in entries.keys()}

    def has(self, field: str) -> bool:
        return field in self._names or bool(self._under(field))

    def get(self, field: str) -> Any:
        if field in self._names:
            return self._entries[self._names[field]]
        names = self._under(field)
        return _Record(self._entries, names) if names else _MISSING

    def only_entry(self, leaf: Leaf) -> Any:
        """As with a data file, `wte.weight` fills a tensor `wte` if nothing else starts so."""
        if len(self._names) > 1:
            raise ArgumentError(
                f"{leaf.path} must be {leaf}, but it has the entries {', '.join(self._names)}"
            )
        return self.get(next(iter(self._names)))

    def count(self) -> int:
        """One more than the highest numbered field."""
        heads = (name.partition(".")[0] for name in self._names)
        return max((int(head) + 1 for head in heads if head.isdecimal()), default=0)

    def _under(self, field: str) -> dict[str, Any]:
        prefix = field + "."
        return {name[len(prefix) :]: key for name, key in self._names.items() if name.startswith(prefix)}


def flatten(whole: Type, value: Any, stack: Stacker | None, found: list[Any], indexed: int = 0) -> None:
    """Appends the leaves of `value` to `found`. `indexed` axes of an array have been taken off it.

    Without `stack`, `value` says where results go, and None stands for any part that is to be allocated.
    """
    if isinstance(whole, Leaf):
        found.append(value)
    elif isinstance(whole, Group):
        if value is None and stack is None:
            found.extend(None for _ in leaves_of(whole))
        elif indexed < whole.array_rank and (listed := _elements(whole, value)) is not None:
            if stack is None:
                raise ArgumentError(f"{whole.path} is an array, so it is written to stacked leaves")
            elements, count = listed
            found.extend(stack(whole, (_leaves(whole, each, stack, indexed + 1) for each in elements), count))
        else:
            for child, part in zip(whole.children, _parts(whole, value, stack is None)):
                if isinstance(child, Leaf):
                    found.append(part)
                else:
                    flatten(child, part, stack, found)


def _leaves(whole: Group, value: Any, stack: Stacker, indexed: int) -> list[Any]:
    found: list[Any] = []
    flatten(whole, value, stack, found, indexed)
    return found


def _elements(array: Group, value: Any) -> tuple[Iterator[Any], int] | None:
    """The elements of an array that is given one by one, and not as stacked leaves."""
    if isinstance(value, list) or (type(value) is tuple and array.fields is not None):
        return iter(value), len(value)
    if not array.fields or not _is_record(value):
        return None
    record = value if isinstance(value, _Record) else _Record(value)
    if record.has(array.fields[0]) or (count := record.count()) == 0:
        return None
    return (_entry(record, str(k), f"{array.path}[{k}]") for k in range(count)), count


def _is_record(value: Any) -> bool:
    # A data frame or a ParameterDict is no Mapping, but `dict` would take it for one.
    return isinstance(value, _Record) or hasattr(value, "keys")


def _entry(record: _Record, field: str, path: str) -> Any:
    value = record.get(field)
    if value is _MISSING:
        raise ArgumentError(f"{path} is missing")
    return value


def _parts(whole: Group, value: Any, may_lack: bool) -> Sequence[Any]:
    """A value for each child."""
    fields = whole.fields
    if fields is None:
        fields = tuple(map(str, range(len(whole.children))))
        if isinstance(value, tuple | list):
            if len(value) != len(fields):
                raise ArgumentError(
                    f"{whole.path} must be a tuple of {len(fields)}, but it has {len(value)} items"
                )
            return value
    elif type(value) is dict and all(field in value for field in fields):
        return [value[field] for field in fields]
    elif dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        value = {field: getattr(value, field) for field in fields if hasattr(value, field)}

    if not _is_record(value):
        wanted = "a tuple" if whole.fields is None else f"a dict with the fields {', '.join(fields)}"
        raise ArgumentError(f"{whole.path} must be {wanted}, not {type(value).__name__}")
    record = value if isinstance(value, _Record) else _Record(value)
    parts: list[Any] = []
    for field, child in zip(fields, whole.children):
        if next(leaves_of(child), None) is None or (may_lack and not record.has(field)):
            parts.append(None if may_lack else {})
        else:
            part = _entry(record, field, child.path if isinstance(child, Leaf | Group) else field)
            parts.append(
                part.only_entry(child) if isinstance(child, Leaf) and isinstance(part, _Record) else part
            )
    return parts
