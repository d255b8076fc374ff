"""Complex tensors at the edges: NumPy's arrays and files, and PyTorch's gradients."""

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck

import tdl

SOURCE = """
import fft

export def spectrum(z: c64[B, N], gain: c64) { (fft.fft(z) * gain, sum(z)) }

export def mix(z: c128[N], x: f64[N]) { (exp(z) * x, sum(abs(z))) }
"""


@pytest.fixture(scope="module")
def library():
    return tdl.compile(SOURCE)


@pytest.mark.parametrize("length", [1, 30, 1009, 4096])
def test_a_transform_agrees_with_numpy(library, length):
    z = np.random.default_rng(0).standard_normal((9, 2 * length), np.float32).view(np.complex64)
    y, total = library.spectrum(z, 2j)
    assert y.dtype == total.dtype == np.complex64
    np.testing.assert_allclose(y, 2j * np.fft.fft(z.astype(complex)), atol=1e-5 * length**0.5, rtol=0)
    np.testing.assert_allclose(total, z.astype(complex).sum(), rtol=1e-4)


def test_a_real_array_is_not_taken_for_a_complex_one(library):
    with pytest.raises(tdl.ArgumentError, match=r"z must be c64\[B, N\], but it is float32\[1, 2\]"):
        library.spectrum(np.zeros((1, 2), np.float32), 1)


def test_gradients_are_pytorchs():
    z = torch.tensor([1 + 2j, -0.5j], dtype=torch.complex128, requires_grad=True)
    x = torch.tensor([0.5, 3.0], dtype=torch.float64, requires_grad=True)
    assert gradcheck(tdl.torch.operator(SOURCE, "mix"), (z, x))


def test_files_keep_the_type(folder, command):
    z = np.array([[1 + 2j, 3], [-4j, 0.5]])
    np.save("z.npy", np.asfortranarray(z))
    np.savez("p.npz", narrow=z.astype(">c8"), wide=z)
    (folder / "f.tdl").write_text("""
        struct Both { narrow: c64[2, 2], wide: c128[2, 2] }
        def same(p: Both) { p }
        def turned(z) { z * 1j }
    """)
    command("run", "f.tdl", "turned", "z=z.npy", "-o", "y.npy", "--target", "interp")
    np.testing.assert_array_equal(np.load("y.npy"), z * 1j, strict=True)
    command("run", "f.tdl", "same", "p=p.npz", "-o", "p.safetensors", "--target", "interp")
    command("run", "f.tdl", "same", "p=p.safetensors", "-o", "q.npz", "--target", "interp")
    np.testing.assert_array_equal(np.load("q.npz")["narrow"], z.astype(np.complex64), strict=True)
    np.testing.assert_array_equal(np.load("q.npz")["wide"], z, strict=True)
