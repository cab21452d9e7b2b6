"""Object detection: non-maximum suppression, box decoding and RoI pooling."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from tracer import dims
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning


class NonMaxSuppression(Meaning):
    """For each image and class, keeps boxes in order of score unless they overlap a kept one.

    Operands: boxes (images, boxes, 4), scores (images, classes, boxes), the most to keep of each
    class, the limit of intersection over union, the score to exceed, and soft suppression's sigma.
    Results: an (image, class, box) for each that is kept, their scores, and their count.
    Of equal scores, the earlier box comes first.
    """

    # How a box is encoded. "corners": any two opposite corners. "ordered": the lower corner, then
    # the upper. "centers": the centre, then the sizes. "overlaps": the operand holds no boxes, but
    # each box's overlaps with all the others.
    boxes: str = "corners"
    dtype: str | None = "int64"
    drops_at_limit: bool = False  # an overlap that equals the limit suppresses too
    soft_has_limit: bool = True  # with a sigma, an overlap past the limit still suppresses
    sorts_all: bool = False  # the results are in order of score across images and classes
    padded: bool = False  # zeros follow, up to the most that could be kept
    # The runtime puts a kept box back on its heap, and only the box's overlap with itself removes
    # it. So an empty box is kept again and again, and the order of equal scores is undefined.
    requeues: bool = False
    empty_pairs_are_nan: bool = False  # the overlap of two empty boxes is 0/0

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        images, count, width = scope.shape(operands[0], 3, "input 0")
        batch, classes, scored = scope.shape(operands[1], 3, "input 1")
        scope.equal(count if self.boxes == "overlaps" else 4, width, what="4", operand=0, axis=2)
        images = scope.equal(images, batch, what="batch", operand=1, axis=0)
        count = scope.equal(count, scored, what="boxes", operand=1, axis=2)
        most = dims.maximum(scope.sizes(operands[2], 1)[0], 0)
        if self.padded:
            rows, held = images * classes * most, None
        else:
            rows = scope.data_size("kept", images * classes * dims.minimum(count, most))
            held = (rows,)
        scores = Fact(operands[1].dtype, (rows,))
        return [Fact(self.dtype, (rows, 3)), scores, Fact(self.dtype, (), held)]

    def compute(self, result: Fact, /, *operands: Array) -> list[Array]:
        import numpy as np

        from tracer.meanings.kernels.boxes import Suppression, overlaps_of

        boxes, scores = operands[:2]
        most, limit, floor, sigma = (one.item() for one in operands[2:])
        manner = self.drops_at_limit, self.soft_has_limit, self.requeues
        rule = Suppression(most, limit, floor, sigma, *manner)
        each = [overlaps_of(one, self.boxes, self.empty_pairs_are_nan) for one in boxes]
        found = [
            (image, label, box, score)
            for image, overlaps in enumerate(each)
            for label, own in enumerate(scores[image])
            for box, score in rule.kept(overlaps, own)
        ]
        if self.sorts_all:
            found.sort(key=lambda row: (-row[3], *row[:3]))
        count = len(found)
        if self.padded:
            found += [(0, 0, 0, 0.0)] * (scores.shape[0] * scores.shape[1] * most - count)
        table = np.array(found, np.float64).reshape(-1, 4)
        return [table[:, :3].astype(np.int64), table[:, 3].astype(scores.dtype), np.array(count)]


def suppressed_by_class(pads_per_class: bool, clips: bool, *operands: Array) -> list[Array]:
    """TensorFlow's CombinedNonMaxSuppression: each image's boxes, scores, classes and count."""
    import numpy as np

    from tracer.meanings.kernels.boxes import Suppression, overlaps_of

    (boxes, scores), (each, total, limit, floor) = operands[:2], (n.item() for n in operands[2:])
    images, _, classes = scores.shape
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    rows = min(total, each * classes) if pads_per_class else total
    table, kept = np.zeros((images, rows, 6), np.float32), np.zeros(images, np.int32)
    for image in range(images):
        overlaps = [overlaps_of(one, "corners") for one in boxes[image].swapaxes(0, 1)]
        found = Suppression(each, limit, floor).best_of_classes(overlaps, scores[image].T)
        if any(a[2] == b[2] for a, b in pairwise(found[: rows + 1])):
            raise ValueError("TensorFlow does not define the order of equal scores")
        for row, (label, box, score) in enumerate(found[:rows]):
            table[image, row] = *boxes[image, box, label], score, label
        kept[image] = len(found[:rows])
    corners = table[..., :4].clip(0, 1) if clips else table[..., :4]
    return [corners, table[..., 4], table[..., 5], kept]


class DetectionPostProcess(Meaning):
    """Decodes a single-shot detector's boxes, and suppresses them.

    Operands: offsets (1, boxes, 4 or more), scores (1, boxes, classes and perhaps a background
    before them) and anchors (boxes, 4). Results: boxes, classes and scores, then their count.
    """

    classes: int
    most: int
    classes_per_box: int
    most_per_class: int | None  # None: boxes are suppressed once, by their best scores
    least_score: float
    overlap_limit: float
    scales: Sequence[float]  # the offsets are divided by these: y, x, height and width

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        offsets, scores = (scope.shape(operands[i], 3, f"input {i}") for i in (0, 1))
        scope.shape(operands[2], 2, "input 2")
        for place, shape in enumerate((offsets, scores)):
            scope.equal(1, shape[0], what="batch", operand=place, axis=0)
        scope.equal(offsets[1], scores[1], what="boxes", operand=1, axis=1)
        scope.at_most(4, offsets[2], what="a box's coordinates and its encoding", axis=2)
        scope.at_most(self.classes, scores[2], what="num_classes and a box's scores", axis=2)
        what = "a box's scores and the classes with a background"
        scope.at_most(scores[2], self.classes + 1, what=what)
        rows = scope.count(self.most * self.classes_per_box)
        return [Fact("float32", shape) for shape in ((1, rows, 4), (1, rows), (1, rows), (1,))]

    def compute(self, result: Fact, /, *operands: Array) -> list[Array]:
        import numpy as np

        from tracer.meanings.kernels import boxes as kernels

        offsets, scores, anchors = operands
        boxes = kernels.decode_boxes(offsets[0], anchors, self.scales)
        scores = scores[0, :, scores.shape[2] - self.classes :]
        overlaps = kernels.overlaps_of(boxes, "ordered")
        floor = float(np.nextafter(np.float32(self.least_score), np.float32(-np.inf)))
        table = np.zeros((1, self.most * self.classes_per_box, 6), np.float32)
        if self.most_per_class is None:
            rule = kernels.Suppression(self.most, self.overlap_limit, floor)
            kept = rule.kept(overlaps, scores.max(1))
            for place, (box, _) in enumerate(kept):
                best = np.argsort(-scores[box], kind="stable")[: self.classes_per_box + 1]
                if self.classes_per_box > 1 and not np.diff(scores[box, best]).all():
                    raise ValueError("the order of a box's equal scores is undefined")
                labels = best[: self.classes_per_box]
                for row, label in enumerate(labels, place * self.classes_per_box):
                    table[0, row] = *boxes[box], label, scores[box, label]
            count = len(kept)
        else:
            rule = kernels.Suppression(self.most_per_class, self.overlap_limit, floor)
            found = rule.best_of_classes([overlaps] * self.classes, scores.T)[: self.most]
            for row, (label, box, score) in enumerate(found):
                table[0, row] = *boxes[box], label, score
            count = len(found)
        return [table[..., :4], table[..., 4], table[..., 5], np.array([count], np.float32)]


class RoiAlign(Meaning):
    """Pools bilinear samples in each cell of a grid that is laid over each box.

    Operands: images (N, C, H, W), boxes (R, 4) as x1, y1, x2, y2, and each box's image (R).
    A coordinate c lies at (c + shifts[0]) * scale + shifts[1].
    """

    size: Sequence[Dim]
    scale: float
    samples: int  # along each axis of a cell; 0: as many as it has pixels, rounded up
    shifts: Sequence[float] = (0.0, 0.0)
    least_size: bool = True  # a box is at least one pixel wide and high
    # How a cell is pooled. "mean": the mean of its samples. "max": the maximum of its samples and
    # 0. "max_term": the maximum of the weighted pixels that the samples are sums of.
    pooling: str = "mean"
    refuses_empty: bool = False  # a box without area has no defined values; otherwise they are 0

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        channels = scope.shape(operands[0], 4, "input 0")[1]
        count, width = scope.shape(operands[1], 2, "input 1")
        scope.equal(4, width, what="4", operand=1, axis=1)
        (indexed,) = scope.shape(operands[2], 1, "input 2")
        count = scope.equal(count, indexed, what="rois", operand=2, axis=0)
        return Fact(operands[0].dtype, (count, channels, *map(scope.count, self.size)))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        from tracer.meanings.kernels.boxes import align_box

        images, boxes, owners = operands
        if owners.min(initial=0) < 0:
            raise IndexError("a box names no image")
        corners = (boxes + self.shifts[0]) * self.scale + self.shifts[1]
        extents = corners[:, 2:] - corners[:, :2]
        extents = np.maximum(extents, 1) if self.least_size else extents
        if self.refuses_empty and extents.min(initial=1) <= 0:
            raise ValueError("a box has no samples")
        pooled = np.zeros(result.sizes, images.dtype)
        for row, (owner, start, extent) in enumerate(zip(owners, corners[:, :2], extents)):
            grid = start[::-1], extent[::-1], pooled.shape[2:]
            pooled[row] = align_box(images[int(owner)], *grid, self.samples, self.pooling)
        return pooled


def box_peaks(counts: Sequence[int], scale: float, images: Array, boxes: Array) -> Array:
    """Caffe's RoI max pooling, which cuts each box into `counts` bins that may overlap.

    A box is its image's index, then x1, y1, x2 and y2. An empty bin gives 0.
    """
    import numpy as np

    def bins(first: int, last: int, count: int) -> list[slice]:
        length = np.float32(max(last - first + 1, 1)) / np.float32(count)
        edges = np.arange(count + 1, dtype=np.float32) * length
        starts, ends = np.floor(edges[:-1]) + first, np.ceil(edges[1:]) + first
        return [slice(max(int(start), 0), max(int(end), 0)) for start, end in zip(starts, ends)]

    if (boxes[:, 0] < 0).any() or not np.isfinite(boxes).all():
        raise IndexError("a box is in no image")
    scaled = boxes[:, 1:] * np.float32(scale)
    corners = np.trunc(scaled + np.copysign(0.5, scaled)).astype(int).tolist()
    pooled = np.zeros((len(boxes), images.shape[1], *counts), images.dtype)
    for index, (left, top, right, bottom) in enumerate(corners):
        image = images[int(boxes[index, 0])]
        for row, rows in enumerate(bins(top, bottom, counts[0])):
            for column, columns in enumerate(bins(left, right, counts[1])):
                if (part := image[:, rows, columns]).size:
                    pooled[index, :, row, column] = part.max((1, 2))
    return pooled
