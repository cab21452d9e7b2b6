"""Packs small codes into words, and unpacks them, with NumPy.

Every `group` codes are the digits of one number in base `radix`. That number is stored in as few
bits as it needs. The least significant digit and bit come first, and each row starts a new word.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tracer.meanings.meaning import Array


class Packing(NamedTuple):
    """One scheme for packing codes into words of `word_bits`, along `axis`."""

    radix: int
    group: int
    word_bits: int
    axis: int

    @property
    def width(self) -> int:
        return int(self.radix**self.group - 1).bit_length()

    def packed(self, codes: Array) -> Array:
        if codes.max(initial=0) >= self.radix:
            raise ValueError("a code is too large for the radix")
        numbers = _joined(np.moveaxis(codes, self.axis, -1), self.radix, self.group)
        words = _joined(_digits(numbers, 2, self.width), 2, self.word_bits)
        return np.moveaxis(words, -1, self.axis)

    def unpacked(self, words: Array, count: int) -> Array:
        bits = _digits(np.moveaxis(words, self.axis, -1), 2, self.word_bits)
        numbers = _joined(bits[..., : -(-count // self.group) * self.width], 2, self.width)
        return np.moveaxis(_digits(numbers, self.radix, self.group)[..., :count], -1, self.axis)


def _joined(digits: Array, base: int, count: int) -> Array:
    """Combines every `count` digits of the last axis into one number."""
    numbers = -(-digits.shape[-1] // count)
    whole = np.zeros((*digits.shape[:-1], numbers * count), np.int64)
    whole[..., : digits.shape[-1]] = digits
    powers = base ** np.arange(count, dtype=np.int64)
    return np.asarray(whole.reshape(*digits.shape[:-1], numbers, count) @ powers)


def _digits(numbers: Array, base: int, count: int) -> Array:
    digits = numbers[..., None] // base ** np.arange(count, dtype=np.int64) % base
    return np.reshape(digits, (*numbers.shape[:-1], numbers.shape[-1] * count))
