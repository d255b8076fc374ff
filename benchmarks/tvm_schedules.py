"""Schedules written by hand for TVM's kernels. MetaSchedule's replace them where they are faster."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tvm import s_tir

Schedule = Any
Block = Any
Loop = Any


def extent(schedule: Schedule, loop: Loop) -> int:
    return int(schedule.get(loop).extent)


def split_evenly(schedule: Schedule, loop: Loop, most: int) -> list[Loop]:
    """TVM does not vectorise a loop that has a remainder."""
    factor = max(f for f in range(1, most + 1) if extent(schedule, loop) % f == 0)
    return list(schedule.split(loop, [None, factor]))


def loops_by_kind(schedule: Schedule, block: Block) -> tuple[list[Loop], list[Loop]]:
    """The loops over the block's result, and those that it reduces."""
    pairs = list(zip(schedule.get_loops(block), schedule.get(block).iter_vars))
    return [loop for loop, v in pairs if v.iter_type == v.DataPar], [
        loop for loop, v in pairs if v.iter_type != v.DataPar
    ]


def blocks_of(schedule: Schedule) -> list[Block]:
    return list(schedule.get_child_blocks(schedule.get_sblock("root")))


def inline_elementwise(schedule: Schedule) -> None:
    """Inlines each elementwise block whose only consumer is no product."""
    for block in blocks_of(schedule):
        consumers = schedule.get_consumers(block)
        if len(consumers) == 1 and not is_product(schedule, consumers[0]):
            with contextlib.suppress(s_tir.ScheduleError):
                schedule.compute_inline(block)


def is_product(schedule: Schedule, block: Block) -> bool:
    spatial, reduced = loops_by_kind(schedule, block)
    reads = schedule.get(block).reads
    return len(spatial) > 1 and bool(reduced) and len(reads) == 2 and all(read.region for read in reads)


def lay_out_convolution(schedule: Schedule, block: Block, axis: int, filter_axis: int, width: int) -> None:
    """Puts the output channels innermost, in a copy of the filter and in the tile."""

    def without(indices: tuple[Any, ...], position: int) -> tuple[Any, ...]:
        return indices[:position] + indices[position + 1 :]

    schedule.parallel(schedule.get_loops(schedule.cache_read(block, 1, "global"))[0])
    schedule.transform_layout(
        block,
        ("read", 1),
        lambda *i: (i[filter_axis] // width, *without(i, filter_axis), i[filter_axis] % width),
    )
    schedule.transform_layout(block, ("write", 0), lambda *i: (*without(i, axis), i[axis]))


def schedule_product(schedule: Schedule, block: Block, rows: int, columns: int) -> None:
    """A register tile, whose columns are a matrix's or a convolution's output channels."""
    spatial, reduced = loops_by_kind(schedule, block)
    is_matrix = len(reduced) == 1
    body = schedule.get(block)
    axis, filter_axis = max(
        (
            (axis, position)
            for axis, variable in enumerate(body.iter_vars[: len(spatial)])
            for position, index in enumerate(body.reads[1].region)
            if index.min.same_as(variable.var)
        ),
        default=(-1, -1),
    )
    column_tiles, column = split_evenly(schedule, spatial.pop(axis), columns)
    spatial.sort(key=lambda loop: not is_matrix and extent(schedule, loop) >= rows)
    row_tiles, row = split_evenly(schedule, spatial.pop(), rows)
    outer = [*spatial, column_tiles] if is_matrix else [column_tiles, *spatial]
    schedule.reorder(*outer, row_tiles, *reduced, row, column)
    panels = schedule.fuse(*outer)
    stored = schedule.cache_write(block, 0, "local")
    schedule.reverse_compute_at(stored, row_tiles, preserve_unit_loops=True)
    if is_matrix:
        schedule.vectorize(schedule.get_loops(stored)[-1])
        schedule.unroll(schedule.get_loops(stored)[-2])
        if extent(schedule, panels) > 1:
            packed = schedule.cache_read(block, 1, "global")
            schedule.compute_at(packed, panels, preserve_unit_loops=True)
            schedule.vectorize(schedule.get_loops(packed)[-1])
    else:
        lay_out_convolution(schedule, block, axis, filter_axis, extent(schedule, column))
    schedule.parallel(panels if extent(schedule, panels) > 1 else row_tiles)
    schedule.unroll(row)
    schedule.vectorize(column)
    schedule.decompose_reduction(block, reduced[0])


def schedule_reduction(schedule: Schedule, block: Block, lanes: int) -> None:
    spatial, reduced = loops_by_kind(schedule, block)
    last_indices = [read.region[-1].min for read in schedule.get(block).reads if read.region]
    if spatial and not any(index.same_as(schedule.get(block).iter_vars[-1].var) for index in last_indices):
        outer, inner = split_evenly(schedule, spatial.pop(), 4 * lanes)
        schedule.reorder(*spatial, outer, *reduced, inner)
        spatial.append(outer)
    else:  # along rows: a partial result for each lane
        _, inner = split_evenly(schedule, reduced[-1], 2 * lanes)
        partial = schedule.rfactor(inner, len(spatial))
        *outer, inner = schedule.get_loops(partial)
        spatial = outer[: len(spatial)]
    schedule.vectorize(inner)
    if spatial:
        schedule.parallel(schedule.fuse(*spatial))


def schedule_elementwise(schedule: Schedule, block: Block, lanes: int) -> None:
    *outer, last = schedule.get_loops(block)
    strips, inner = split_evenly(schedule, last, lanes)
    schedule.vectorize(inner)
    schedule.parallel(schedule.fuse(*outer) if outer else strips)


def by_blocks(kernel: Any, lanes: int, rows: int, vectors: int) -> Schedule:
    schedule = s_tir.Schedule(kernel)
    inline_elementwise(schedule)
    for block in blocks_of(schedule):
        if not schedule.get_loops(block):
            schedule.add_unit_loop(block)  # rfactor fails beside a block that has no loop
    for block in blocks_of(schedule):
        if not schedule.get(block).iter_vars:
            continue
        with contextlib.suppress(s_tir.ScheduleError):  # a block stays right wherever its schedule stops
            if is_product(schedule, block):
                schedule_product(schedule, block, rows, vectors * lanes)
            elif loops_by_kind(schedule, block)[1]:
                schedule_reduction(schedule, block, lanes)
            else:
                schedule_elementwise(schedule, block, lanes)
    return schedule


def candidates(kernel: Any, lanes: int) -> Iterator[Schedule]:
    plain = s_tir.Schedule(kernel)
    yield by_blocks(kernel, lanes, 4, 2)
    if any(is_product(plain, block) for block in blocks_of(plain)):
        yield by_blocks(kernel, lanes, 8, 1)
        yield by_blocks(kernel, lanes, 2, 4)
