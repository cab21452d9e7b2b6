import random

import pytest

from tests.fuzz.mutations import mutated
from tests.fuzz.target import cases

CASES = cases()


@pytest.mark.parametrize("name", CASES)
def test_a_damaged_file_is_traced_or_refused(name, monkeypatch):
    monkeypatch.delenv("TRACE_DEBUG")  # as users run it: a rule may give up on a malformed op
    data, run = CASES[name]
    assert run(data)
    generator = random.Random(name)
    for _ in range(4 if name.endswith((".h5", ".keras")) else 40):  # each starts a process
        run(mutated(data, generator))
