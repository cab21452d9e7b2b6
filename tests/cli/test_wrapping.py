import pytest

from tracer.cli import terminal
from tracer.render.style import TextStyle


@pytest.mark.parametrize("piece", ["(1, 15, H//2, 4)", "[0, 3, 1, 2]", "--input x=1,3"])
def test_a_shape_or_a_flag_is_never_cut_between_lines(piece):
    sentence = f"the op cannot take {piece} as it is"
    for width in range(20, len(sentence)):
        lines = TextStyle(width=width).wrapped(sentence)
        assert any(piece in line for line in lines)
        assert " ".join(lines).split() == sentence.split()


@pytest.mark.parametrize("width", [50, 60])
def test_the_figures_of_a_summary_fit_the_terminal(width, samples, trace, monkeypatch):
    def figures():
        return trace("summary", samples / "unet.pb").out.split("\n\n")[0].splitlines()[1:-1]

    piped = figures()
    monkeypatch.setattr(terminal, "style", lambda: TextStyle(width=width))
    shown = figures()
    assert max(map(len, shown)) <= width < max(map(len, piped))
    assert "".join("".join(shown).split()) == "".join("".join(piped).split())
