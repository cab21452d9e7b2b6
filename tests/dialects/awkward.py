"""Inputs on which a wrong rule shows, and the comparison of values with a runtime's."""

import numpy as np


def awkward(rng, shape, dtype):
    """Both signs, zeros, ties and halves. Integers are small, so they also serve as indices."""
    kind = np.dtype(dtype).kind
    if kind == "c":
        return (awkward(rng, shape, "f4") + 1j * awkward(rng, shape, "f4")).astype(dtype)
    if kind == "f":
        halves, others = rng.integers(-5, 6, shape) / 2, rng.normal(0, 3, shape)
        return np.where(rng.random(shape) < 0.6, halves, others).astype(dtype)
    low, high = {"b": (0, 2), "u": (0, 8), "i": (-3, 5)}[kind]
    return np.asarray(rng.integers(low, high, shape)).astype(dtype)


def assert_same(ours, theirs, where, allowed=0):
    """They differ by at most `allowed`. Without that, only floats may, by their rounding."""
    theirs = np.asarray(theirs)
    assert ours.shape == theirs.shape, where
    if allowed:
        np.testing.assert_allclose(ours, theirs, 0, allowed, err_msg=where)
    elif theirs.dtype.kind in "fc":
        slack = 5e-3 if theirs.dtype == np.float16 else 1e-4
        size = np.abs(theirs[np.isfinite(theirs)])
        typical = np.median(size) if size.size else 0
        np.testing.assert_allclose(ours, theirs, slack, slack * max(typical, 0.1), err_msg=where)
    else:
        np.testing.assert_array_equal(ours, theirs, err_msg=where)
