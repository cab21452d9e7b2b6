from tracer.meanings.elementwise import Copy
from tracer.meanings.meaning import Meaning
from tracer.meanings.movement import Concat
from tracer.meanings.shape_only import Opaque


def test_meanings_are_equal_if_their_kinds_and_fields_are():
    assert Concat(1) == Concat(1) != Concat(0)
    assert Copy() == Copy() != Opaque()
    assert repr(Concat(1)).startswith("Concat(axis=1")


def test_a_meaning_that_declares_no_fields_equals_only_itself():
    class Own(Meaning):
        pass

    one = Own()
    assert one == one != Own()
