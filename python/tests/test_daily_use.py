import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import tdl

STEP = """
struct Line { w: f32[2], b: f32 }
def loss(p: Line, x: f32[N, 2]) { sum(sqrt(abs(x @ p.w + p.b))) + norm(p.w - 1) ** 0.5 }
export def step(p: Line, x: f32[N, 2]) { p - 0.1 * grad(loss)(p, x) }
export def roots(x: f64[N], shift: f64) { [sqrt(x[i] + shift) for i in 0..N] }
"""


def test_find_nan_names_the_operation_and_leaves_other_calls_alone():
    library = tdl.compile(STEP, find_nan=True)
    assert list(library.roots([3, 8], shift=1)) == [2, 3]
    with pytest.raises(tdl.Error, match=r"(?s):5:\d+: error: `sqrt\(-2.0\)` made NaN.*with i = 1"):
        library.roots([3, -3], shift=1)
    assert np.isnan(tdl.compile(STEP).roots([3, -3], shift=1)[1])


def test_find_nan_keeps_the_arguments_that_results_overwrite():
    library = tdl.compile(STEP, find_nan=True)
    x = np.array([4.0, -1.0])
    with pytest.raises(tdl.Error, match=r"sqrt\(-1.0\)"):
        library.roots(x, 0, out=x)
    with pytest.raises(tdl.Error, match="`p_b` holds NaN from the start"):
        library.step({"w": [2, 3], "b": np.nan}, [[1, 2]])


def test_find_nan_does_not_blame_a_file_that_was_edited_since(tmp_path):
    source = tmp_path / "model.tdl"
    source.write_text("export def f(x: f32[N]) { log(x) }")
    library = tdl.compile(source, find_nan=True)
    source.write_text("export def f(x: f32[N]) { sqrt(x) }")
    with pytest.raises(tdl.Error, match="has changed"):
        library.f([-1])


def test_ctrl_c_stops_a_call_and_the_next_one_runs():
    spin = tdl.compile(
        "export def spin(n: i64) { var x = f64(1); for i in 0..n { x = sin(x) + 1 }; x }"
    ).spin
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        spin(2**59)
    assert spin(1) == pytest.approx(np.sin(1) + 1)


def test_a_handler_that_does_not_raise_lets_the_call_finish():
    spin = tdl.compile("export def spin(n: i64) { var x = f64(1); for i in 0..n { x = cos(x) }; x }").spin
    seen = []
    earlier = signal.signal(signal.SIGINT, lambda *_: seen.append(1))
    try:
        timer = threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT))
        timer.start()
        assert spin(10**7) == pytest.approx(0.7390851332)
        timer.join()
        time.sleep(0.01)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert seen == [1]


def test_the_cache_drops_the_library_that_was_used_longest_ago(folder, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    monkeypatch.setenv("TDL_CACHE_MB", "1")
    np.save("table.npy", np.arange(100_000, dtype=np.float32))
    for k in range(4):
        assert tdl.compile(f'export def f(i: i64) {{ load("table.npy")[i] + {k} }}').f(5) == 5 + k
    assert len(list(Path("tdl").glob("*/*.so"))) == 2


def test_the_cell_magic_binds_exports_or_the_library(folder, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(folder))
    shell = InteractiveShell.instance()
    shell.run_cell("%load_ext tdl").raise_error()
    shell.run_cell("%%tdl\nexport def double(x: f32[N]) { 2 * x }").raise_error()
    shell.run_cell("%%tdl shapes --size N=2\nexport def total(x: f32[N]) { sum(x) }").raise_error()
    assert shell.run_cell("shapes.total(double([1, 2]))").result == 6
    failure = shell.run_cell("%%tdl\nexport def f(x: f32) { y }").error_in_exec
    assert ":2:24: error: unknown name `y`" in str(failure)
