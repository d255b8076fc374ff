import array
import dataclasses
import os
import re
import threading
import tracemalloc
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tdl


@pytest.fixture(scope="module")
def lib():
    return tdl.compile(Path(__file__).with_name("exports.tdl"))


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def layer(inputs=3, outputs=2):
    return {"weight": floats(inputs, outputs), "bias": floats(outputs)}


def refused(text):
    return pytest.raises(tdl.ArgumentError, match=re.escape(text))


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("batch", [0, 1, 37])
def test_sizes_are_inferred(lib, batch):
    p, x = layer(), floats(batch, 3)
    assert_allclose(lib.apply(p, x), x @ p["weight"] + p["bias"], atol=1e-5)
    assert lib.apply(x=x, p=p, B=batch).shape == (batch, 2)


def test_shapes_follow_expressions_and_integers(lib):
    assert [half.tolist() for half in lib.halves([1, 2, 3, 4, 5])] == [[1, 2], [4, 5]]
    assert [lib.first([1, 2, 3], n).tolist() for n in (2, 0, 3)] == [[1, 2], [], [1, 2, 3]]
    with refused("x must be f32[2 * N + 1]"):
        lib.halves([1, 2, 3, 4])


def test_every_element_type(lib):
    a, b, (c, d), e, f, nothing = lib.scalars(1, 0.1, np.int64(-3), 2**62 + 1, 255, True)
    assert (a, b, c, d, e, f, nothing) == (1, 0.1, -3, 2**62 + 1, 255, True, None)
    types = [np.float32, np.float64, np.int32, np.int64, np.uint8, np.bool_]
    assert [each.dtype for each in (a, b, c, d, e, f)] == types
    results = lib.tensors(np.array([0.1]), array.array("i", [-5]), b"\xff", np.array([False]))
    assert [result.tolist() for result in results] == [[1.1], [-4], [0], [True]]


@pytest.mark.parametrize(
    "position, value, message",
    [
        (0, "1", "a must be f32, not str"),
        (0, None, "a must be f32, not NoneType"),
        (0, 1j, "a must be f32, not complex"),
        (0, [1.0], "a must be f32, but it is"),
        (2, 2**31, "c must be i32, which cannot hold 2147483648"),
        (3, 2.0, "d must be i64, but it is float64"),
        (3, 2**63, "d must be i64, which cannot hold 9223372036854775808"),
        (3, 2**70, "d must be i64, which cannot hold a number of 71 bits"),
        (4, -1, "e must be u8, which cannot hold -1"),
        (5, 1, "f must be bool, but it is int64"),
    ],
)
def test_a_scalar_never_changes_silently(lib, position, value, message):
    arguments = [1.0, 1.0, 1, 1, 1, True]
    arguments[position] = value
    with refused(f"scalars: {message}"):
        lib.scalars(*arguments)


def test_mistakes_are_named(lib):
    p, x = layer(), floats(5, 3)
    cases = {
        "but it is float64[5, 3]; convert it to float32": lambda: lib.apply(p, x.astype(float)),
        "x must be f32[B, I], but it is float32[3]": lambda: lib.apply(p, x[0]),
        "here f32[5, 3] since I is 3 in p.weight, but it is f32[5, 4]": lambda: lib.apply(p, floats(5, 4)),
        "since B is 4": lambda: lib.apply(p, x, B=4),
        "the size B must be a whole number": lambda: lib.apply(p, x, B=-1),
        "p.bias is missing": lambda: lib.apply({"weight": p["weight"]}, x),
        "p must be a dict with the fields weight, bias, not ndarray": lambda: lib.apply(x, x),
        "x is missing": lambda: lib.apply(p),
        "it takes (p, x), but got 3 arguments": lambda: lib.apply(p, x, x),
        "p is given twice": lambda: lib.apply(p, x, p=p),
        "there is no parameter y": lambda: lib.apply(p, y=x),
        "x has masked elements": lambda: lib.apply(p, np.ma.masked_less(x, 0)),
        "x must be f32[B, I], but NumPy cannot read it": lambda: lib.apply(p, [[1], [1, 2]]),
        "a stream needs CUDA tensors": lambda: lib.apply(p, x, stream=1),
    }
    for message, call in cases.items():
        with refused(message):
            call()
    with pytest.raises(AttributeError, match="no export 'aply'; it has apply, step"):
        lib.aply


def test_a_fault_has_its_source_position(lib):
    with pytest.raises(tdl.Error, match=r"exports.tdl:\d+:\d+: error: index 4 is out of range"):
        lib.write(floats(4, 2), floats(2), 4)


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDlpack])
def test_any_layout_is_read(lib, wrap):
    p, x = layer(), floats(6, 6)
    for view in (x[:, ::2], x[:3].T, x[::-1, 3:]):
        assert_array_equal(lib.apply(p, wrap(view)), lib.apply(p, view.copy()))


def test_unusual_arrays_are_read(lib):
    x = floats(9)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1)
    for unusual in (unaligned, x.astype(">f4"), np.broadcast_to(x[0], 9)):
        assert_array_equal(lib.reversed(unusual), unusual[::-1])


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDlpack])
def test_an_update_in_place_copies_nothing(lib, wrap):
    cache = np.zeros((1 << 18, 4), np.float32)
    given = wrap(cache)
    tracemalloc.start()
    result = lib.write(given, [1, 2, 3, 4], 7, out=given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result is given and peak < cache.nbytes / 10
    assert cache[7].tolist() == [1, 2, 3, 4] and cache.sum() == 10


def test_weights_train_in_place(lib):
    p, x = layer(), floats(5, 3)
    loss, expected = lib.step(p, x, 0.01)
    weight = p["weight"]
    same_loss, updated = lib.step(p, x, 0.01, out=(None, p))
    assert same_loss == loss and updated["weight"] is weight
    assert_array_equal(weight, expected["weight"])
    assert_array_equal(p["bias"], expected["bias"])


def test_results_may_overlap_arguments_in_any_way(lib):
    for source, place in [(np.s_[:], np.s_[:]), (np.s_[:40], np.s_[3:43]), (np.s_[:40], np.s_[::2])]:
        x = floats(80)
        expected = x[source][::-1].copy()
        lib.reversed(x[source], out=x[place])
        assert_array_equal(x[place], expected)


def test_unfit_places_are_refused(lib):
    x, y = floats(4), floats(6)
    cases = {
        "out[0] and out[1] overlap": (y[:4], y[2:]),
        "out[1] must be f32[4], but it is f32[6]": (None, y),
        "out[0] must be f32[N], but it is float64[4]": (np.zeros(4), None),
        "out[0] is read-only": (np.broadcast_to(x, 4), None),
        "out[0] must be an array to write to, not list": ([0] * 4, None),
        "out must be a tuple of 2, but it has 1 items": (x,),
    }
    for message, out in cases.items():
        with refused(message):
            lib.twice(x, out=out)


def test_an_immutable_array_is_never_written():
    memory = np.ones(2, np.float32)

    class LikeJax(OnlyDlpack):
        """DLPack hands its memory over as writable, and only NumPy's protocol says that it is not."""

        def __array__(self, dtype=None, copy=None):
            return np.broadcast_to(memory, memory.shape)

    twice = tdl.compile("export def twice(x: f32[N]) { 2 * x }").twice
    assert twice(LikeJax(memory)).tolist() == [2, 2]
    with refused("out is read-only"):
        twice(memory, out=LikeJax(memory))
    assert memory.tolist() == [1, 1]


def test_a_parameter_keeps_its_name(lib):
    place = np.zeros((), np.float32)
    lib.keywords(out=7, self=2, **{"lambda": 3}, out_=place)
    assert place == 1
    with refused("out_ must be an array to write to, not float32"):
        lib.keywords(7, 2, 3, out_=place[()])


class CountingMapping(Mapping):
    def __init__(self, entries):
        self.entries, self.fetched = entries, []

    def __getitem__(self, name):
        self.fetched.append(name)
        return self.entries[name]

    def __iter__(self):
        return iter(self.entries)

    def __len__(self):
        return len(self.entries)


def flat_model(dtype=np.float32):
    entries = {"pair.0": floats(2).astype(dtype), "pair.1": 5}
    for k in range(11):
        entries[f"h.{k}.gain"] = k
        entries |= {f"h.{k}.linear.{name}": (leaf + k).astype(dtype) for name, leaf in layer(2, 2).items()}
    return entries


def test_an_array_of_structs_in_every_spelling(lib):
    @dataclasses.dataclass
    class Block:
        linear: dict
        gain: float

    stacked = lib.same(flat_model() | {"extra": "ignored"})
    assert stacked["h"]["gain"].tolist() == list(range(11)) and stacked["pair"][1] == 5
    assert_array_equal(stacked["h"]["linear"]["bias"][10], floats(2) + 10)
    listed = [Block({name: leaf + k for name, leaf in layer(2, 2).items()}, k) for k in range(11)]
    np.testing.assert_equal(lib.same({"h": listed, "pair": stacked["pair"]}), stacked)
    np.testing.assert_equal(lib.same(stacked), stacked)

    with refused("m.h[3] is missing"):
        lib.same({name: leaf for name, leaf in flat_model().items() if not name.startswith("h.3.")})
    with refused("m.h.linear.bias is f32[2] in element 0, but f32[1] in element 4"):
        lib.same(flat_model() | {"h.4.linear.bias": floats(1)})


def test_a_lone_entry_fills_a_tensor(lib):
    p = {"weight.data": [[2]], "bias": [1]}
    assert lib.apply(p, [[3]]) == 7
    with refused("p.weight must be f32[I, O], but it has the entries data, grad"):
        lib.apply(p | {"weight.grad": [[0]]}, [[3]])


def test_convert_fetches_each_entry_once(lib):
    entries = CountingMapping(flat_model(np.float64) | {"extra": None})
    converted = lib.same.convert("m", entries)
    assert sorted(entries.fetched) == sorted(flat_model())
    np.testing.assert_equal(converted, lib.same(flat_model()))
    with refused("m.pair[1] must be i64, which cannot hold 0.5"):
        lib.same.convert("m", flat_model() | {"pair.1": 0.5})


def test_a_function_describes_itself(lib):
    assert lib["apply"].__doc__ == "apply(p: Linear, x: f32[B, I]) -> f32[B, O]\n\nApplies a layer."


def test_threads_get_their_own_results_and_errors(lib):
    def call(k):
        with pytest.raises(tdl.Error, match=f"index {k} is"):
            lib.write(floats(1, 2), floats(2), k)
        return lib.first(np.arange(400, dtype=np.float32), k).sum()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, range(1, 400))) == [k * (k - 1) // 2 for k in range(1, 400)]


def test_the_gil_is_released():
    # The call cannot end until this thread has read what it prints, which is more than a pipe holds.
    shout = tdl.compile("export def shout(n: i64) { for i in 0..n { print(i) } }").shout
    reader, writer = os.pipe()
    saved = os.dup(1)
    os.dup2(writer, 1)
    try:
        thread = threading.Thread(target=shout, args=(30_000,))
        thread.start()
        with open(reader) as lines:
            numbers = [int(lines.readline()) for _ in range(30_000)]
        thread.join()
    finally:
        os.dup2(saved, 1)
    assert numbers == list(range(30_000))


def test_release_gives_the_pools_back():
    def resident_bytes():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    library = tdl.compile(
        "export def release(x: f64[N], steps: i64) {\n"
        "    grad(|start| { var x = start\n for t in 0..steps { x -= 0.001 * x * x }\n sum(x) })(x) }"
    )
    x, tape_bytes = np.zeros(4096), 4096 * 2000 * 8
    for _ in range(2):
        assert library.release(x, 2000)[0] == 1
    held = resident_bytes()
    tdl.release()
    assert held - resident_bytes() > 0.9 * tape_bytes
    assert library.release(x, 2000)[0] == 1
