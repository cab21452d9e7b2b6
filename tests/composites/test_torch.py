"""Recurrent layers, Fourier transforms and training batch norm, against PyTorch."""

from itertools import product

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from tests.composites.checking import drawn
from tests.dialects.aten.calls import Call, assert_agrees, computed

aten = torch.ops.aten
NORMS = [None, "backward", "ortho", "forward"]


def real(*shape, seed=0):
    return torch.from_numpy(drawn(*shape, seed=seed))


def both(*shape):
    return torch.complex(real(*shape), real(*shape, seed=1))


@torch.no_grad()
def check(op, *args, **kwargs):
    assert_agrees(op, args, kwargs)
    call = Call(op, args, kwargs, len(tree_leaves(op(*args, **kwargs))))
    assert not call.trace.main.visits[-1].unread
    assert all(computed(ref) is not None for ref in call.results)


@pytest.mark.parametrize("name", ["lstm", "projected", "gru", "rnn_tanh", "rnn_relu"])
@pytest.mark.parametrize(("layers", "ways"), [(1, 1), (2, 2)])
@pytest.mark.parametrize(("bias", "batch_first"), [(True, False), (False, True)])
def test_recurrent_layers(name, layers, ways, bias, batch_first):
    torch.manual_seed(0)
    kind = {"lstm": nn.LSTM, "projected": nn.LSTM, "gru": nn.GRU}.get(name, nn.RNN)
    more = {"proj_size": 2} if name == "projected" else {}
    weights = list(kind(6, 5, layers, bias=bias, bidirectional=ways == 2, **more).parameters())
    state = real(layers * ways, 3, more.get("proj_size", 5))
    states = [state, real(layers * ways, 3, 5, seed=1)] if kind is nn.LSTM else state
    data, op = real(3, 4, 6) if batch_first else real(4, 3, 6), "lstm" if more else name
    settings = bias, layers, 0.5, False, ways == 2, batch_first
    check(getattr(aten, op).input, data, states, weights, *settings)


@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize("norm", NORMS)
def test_fourier_transforms(kind, norm):
    data = (real if kind in ("rfft", "ihfft") else both)(3, 6, 5)
    for length, axis in [(None, -1), (4, 1), (7, 0)]:
        check(getattr(aten, f"fft_{kind}").default, data, length, axis, norm)
    check(getattr(aten, f"fft_{kind}2").default, data, norm=norm)
    for lengths, axes in [(None, None), ([4, -1], None), ([1, 7], [2, 0])]:
        check(getattr(aten, f"fft_{kind}n").default, data, lengths, axes, norm)


@pytest.mark.parametrize(("scaling", "flag"), product(range(3), (False, True)))
def test_the_transforms_that_others_are_made_of(scaling, flag):
    check(aten._fft_r2c.default, real(3, 6, 5), [0, 2], scaling, flag)
    check(aten._fft_c2c.default, both(3, 6, 5), [1], scaling, flag)
    check(aten._fft_c2r.default, both(3, 6, 5), [1, 2], scaling, 8 + flag)


def test_shifts_and_pairs():
    for op, axes in product((aten.fft_fftshift, aten.fft_ifftshift), (None, [1])):
        check(op.default, real(3, 5), axes)
    check(aten.view_as_real.default, both(3, 5))
    check(aten.view_as_complex.default, real(3, 2))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"hop_length": 3, "win_length": 5},
        {"win_length": 5, "window": real(5), "normalized": True},
        {"window": both(8)},
        {"onesided": False, "return_complex": False},
        {"center": False, "window": real(8)},
        {"center": False, "win_length": 4, "align_to_window": True},
        {"center": False, "win_length": 4, "align_to_window": False},
        *[{"pad_mode": mode} for mode in ("constant", "replicate", "circular")],
    ],
)
def test_stft(settings):
    settings = {"return_complex": True, **settings}
    check(aten.stft.center, real(2, 21), 8, **settings)
    if not {"center", "pad_mode"} & {*settings}:
        check(aten.stft.default, real(21), 8, **settings)


@pytest.mark.parametrize(
    ("bins", "settings"),
    [
        (5, {}),
        (8, {"return_complex": True}),
        (8, {"return_complex": True, "window": both(8) + 2}),
        (8, {"onesided": False, "center": False}),
        (5, {"hop_length": 3, "win_length": 5, "window": real(5) + 2, "normalized": True}),
        *[(5, {"length": length}) for length in (7, 12, 30)],
    ],
)
def test_inverse_stft(bins, settings):
    check(aten.istft.default, both(2, bins, 6), 8, **settings)


@pytest.mark.parametrize(("length", "periodic"), product((1, 6, 7), (False, True)))
def test_windows(length, periodic):
    for op in (aten.hann_window, aten.hamming_window, aten.blackman_window):
        check(op.periodic, length, periodic)
    check(aten.hamming_window.periodic_alpha_beta, length, periodic, 0.6, 0.3)


@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 5, 2)])
@pytest.mark.parametrize("affine", [[None, None], [real(3), real(3, seed=1)]])
def test_batch_norm_in_training(shape, affine):
    data, stored, settings = real(*shape), [real(3, seed=2), real(3) + 2], (True, 0.3, 0.01)
    check(aten._native_batch_norm_legit_functional.default, data, *affine, *stored, *settings)
    check(aten._native_batch_norm_legit.no_stats, data, *affine, *settings)
    check(aten.batch_norm.default, data, *affine, None, None, *settings, False)
