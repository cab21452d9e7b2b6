import sys
from itertools import count

import pytest

from tracer.cli import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_meter_shows_only_on_a_terminal(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(progress, "monotonic", count().__next__)
    monkeypatch.setenv("TERM", "xterm")
    with progress.ProgressMeter() as meter:
        assert list(meter.track("running", iter("abcd"), 4)) == list("abcd")
        meter.show("comparing [/x]")
    out, err = capsys.readouterr()
    assert not out
    assert [part in err for part in ("running", "50%", "comparing [/x]")] == [is_terminal] * 3


def test_short_work_shows_nothing(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "monotonic", lambda: 0)
    with progress.ProgressMeter() as meter:
        meter.show("comparing")
    assert not capsys.readouterr().err
