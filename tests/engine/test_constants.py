"""Text formats can list anything as a constant's elements."""

import pytest

from tracer.ir.constant import Constant
from tracer.steps.applying import constant_ref


@pytest.mark.parametrize(
    ("dtype", "element"), [("float32", 10**400), ("int32", "a"), ("int64", None), ("int8", {})]
)
def test_an_element_that_the_type_cannot_hold_leaves_the_values_unknown(dtype, element):
    constant = Constant(dtype, (2,), [1, element])
    fact = constant_ref(constant).fact
    assert (fact.shape, fact.contents, constant.read()) == ((2,), None, None)


def test_an_integer_past_64_bits_gives_no_array():
    assert Constant("int32", (), [10**40]).read() is None
