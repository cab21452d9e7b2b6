from tracer.meanings.elementwise import Copy
from tracer.meanings.movement import Concat
from tracer.meanings.reduce import Softmax
from tracer.meanings.shape_only import Opaque


def test_meanings_are_equal_if_their_kinds_and_fields_are():
    assert Concat(1) == Concat(1) != Concat(0)
    assert Copy() == Copy() != Opaque()
    assert repr(Concat(1)).startswith("Concat(axis=1")


def test_a_hint_takes_no_part_in_equality():
    assert Softmax([1]) == Softmax([1], zeroes_masked=True)
    assert not Softmax([1]) != Softmax([1], zeroes_masked=True)  # noqa: SIM202
    assert Softmax([1]) != Softmax([0])
