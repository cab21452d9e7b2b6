import pytest

from tracer.render.ink import Ink


@pytest.mark.parametrize("piece", ["(1, 15, H//2, 4)", "[0, 3, 1, 2]", "--input x=1,3"])
def test_a_shape_or_a_flag_is_never_cut_between_lines(piece):
    sentence = f"the op cannot take {piece} as it is"
    for width in range(20, len(sentence)):
        lines = Ink(width=width).wrapped(sentence)
        assert any(piece in line for line in lines)
        assert " ".join(lines).split() == sentence.split()
