"""The Graph pane's drawing, read back from its characters."""

import random

import pytest

from tracer.render.browser.picture import BoxPicture, TextBox
from tracer.render.browser.spans import Span, cropped, width_of

ARMS = dict(
    zip("│─╭╮╰╯├┤┬┴┼", ["ud", "lr", "dr", "dl", "ur", "ul", "udr", "udl", "dlr", "ulr", "udlr"])
)
STEPS = {"d": (0, 1, "u"), "l": (-1, 0, "r"), "r": (1, 0, "l")}


def random_picture(seed):
    rng = random.Random(seed)
    sources = [
        sorted({max(box - rng.choice([1, 1, 1, 2, 3, 9]), 0) for _ in range(rng.randrange(4))})
        if box
        else []
        for box in range(rng.randrange(1, 30))
    ]
    boxes = [TextBox([[Span("x" * rng.randrange(1, 20))]] * rng.randrange(1, 4)) for _ in sources]
    return BoxPicture(boxes, sources), sources


def followed(picture, grid, box):
    """The boxes that a reader comes to along the line that leaves a box."""
    left, _, right, bottom = picture.place(box)
    found, seen, pending = set(), set(), [((left + right) // 2, bottom, "u")]
    while pending:
        x, y, side = cell = pending.pop()
        if (other := picture.at(x, y)) is not None:
            found |= {other} if side == "u" else {None}
        elif cell not in seen:
            seen.add(cell)
            arms = ARMS.get(grid.get((x, y)), "")
            if arms == "ud" and side in "lr":  # it passes under another line
                arms = "lr"
            for arm in set(arms) - {side, "u"} if side in arms else ():
                across, down, entry = STEPS[arm]
                pending.append((x + across, y + down, entry))
    return found


@pytest.mark.parametrize("seeds", [range(start, start + 50) for start in (0, 50, 100)])
def test_the_lines_are_the_edges(seeds):
    for picture, sources in map(random_picture, seeds):
        width = picture.right - picture.left
        rows = [picture.line(y, picture.left, width, ()) for y in range(picture.height)]
        texts = ["".join(span.text for span in row) for row in rows]
        grid = {(x, y): c for y, row in enumerate(texts) for x, c in enumerate(row, picture.left)}
        for box in range(len(sources)):
            readers = {other for other, some in enumerate(sources) if box in some}
            assert followed(picture, grid, box) == readers
            left, top, right, _ = picture.place(box)
            assert {picture.at(x, top) for x in range(left, right)} == {box}
        part = ["".join(s.text for s in picture.line(y, 3, 20, ())) for y in range(picture.height)]
        assert [text.rstrip() for text in part] == [
            "".join(grid.get((x, y), " ") for x in range(3, 23)).rstrip()
            for y in range(picture.height)
        ]


def test_a_chain_is_straight_and_a_skip_goes_round_it():
    picture = BoxPicture([TextBox([[Span(name)]]) for name in "abc"], [[], [0], [0, 1]])
    rows = [picture.line(y, picture.left, 20, ()) for y in range(picture.height)]
    assert ["".join(span.text for span in row).rstrip() for row in rows] == [
        " [ a ]",
        "   ├───╮",
        " [ b ] │",
        "   │ ╭─╯",
        "[  c  ]",
    ]


def test_half_a_wide_character_is_a_space():
    assert [span.text for span in cropped([Span("漢字"), Span("漢")], 1, 4)] == [" 字", " "]
    assert width_of(cropped([Span("abc")], 5)) == 0
