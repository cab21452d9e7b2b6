"""Sampling an image at the points of a grid, and the grid of an affine map."""

from __future__ import annotations

from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.shape_only import ShapeOnly


class GridSample(Meaning):
    """Reads an image at the points of a grid.

    Operands: data (N, C, *space), and a grid (N, *points, x y z) whose coordinates span -1 to 1.
    """

    mode: str  # "nearest", "linear" or "cubic"
    outside: str  # "zeros", "border", "reflection", or "one_reflection" at each edge
    align_corners: bool
    halves_to_even: bool = True  # if not, "nearest" rounds a half up
    rounds_first: bool = False  # "nearest" rounds before it reflects, which moves some ties

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, grid = operands
        count = len(data.shape or scope.shape(grid)) - 2
        space = ", ".join([f"out{axis}" for axis in range(count)])
        signature = f"N, C, ...; N, {space or '_'}, {count} -> N, C, {space or '1'}"
        return ShapeOnly("grid_sample", signature).infer(scope, data, grid)[0]

    @property
    def has_values(self) -> bool:
        is_known = self.outside in ("zeros", "border", "reflection", "one_reflection")
        return is_known and self.mode in ("nearest", "linear", "cubic")

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        from tracer.meanings.kernels import sampling

        data, grid = operands
        places = []
        for axis, size in enumerate(data.shape[2:]):
            shifted = grid[..., -1 - axis] + 1
            place = shifted / 2 * (size - 1) if self.align_corners else (shifted * size - 1) / 2
            places.append(place.round() if self.rounds_first else place)
        mode = "nearest_up" if self.mode == "nearest" and not self.halves_to_even else self.mode
        return sampling.sampled(data, places, mode, self.outside, self.align_corners)


class AffineGrid(Meaning):
    """Makes a grid for GridSample. Operands: matrices (N, rank, rank + 1), sizes (N, C, *space)."""

    align_corners: bool
    lone_place: float = 0  # where the one point of an axis of size 1 lies

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        signature = "N, rank, rank + 1; [N, _, *space] -> N, *space, rank"
        return ShapeOnly("affine_grid", signature).infer(scope, *operands)[0]

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        space = result.sizes[1:-1]
        steps = [max(size - 1, 1) if self.align_corners else size for size in space]
        lines = [(2 * np.arange(n) + 1 - n) / step for n, step in zip(space, steps)]
        lines = [line + self.lone_place * (len(line) == 1) for line in lines]
        points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(space)], -1)
        return np.asarray(np.einsum("...j,nij->n...i", points, operands[0]))
