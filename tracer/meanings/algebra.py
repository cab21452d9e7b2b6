"""NumPy values for linear algebra on the last two axes, for ops that have one right answer.

NumPy raises a ValueError for a matrix that is singular or not positive definite. Runtimes refuse
those too.
"""

from __future__ import annotations

from typing import Any

from tracer.meanings.meaning import Array


def linear_algebra(function: str, adjoint: bool, matrix: Array, *others: Array) -> Any:
    """A function of numpy.linalg: "inv", "det", "slogdet", "cholesky" or "solve"."""
    import numpy as np

    matrix = matrix.swapaxes(-1, -2).conj() if adjoint else matrix
    made = getattr(np.linalg, function)(matrix, *others)
    return list(made) if isinstance(made, tuple) else made


def triangle_solved(is_lower: bool, adjoint: bool, matrix: Array, right: Array) -> Any:
    import numpy as np

    return linear_algebra("solve", adjoint, (np.tril if is_lower else np.triu)(matrix), right)


def numpy_values(function: str, settings: tuple[Any, ...], *operands: Array) -> Any:
    """Calls NumPy's function of that name with the operands, and then the settings."""
    import numpy as np

    return getattr(np, function)(*operands, *settings)
