"""A fault in every layer of a residual chain is named in each, with work linear in the depth."""

import cProfile
import pstats

import numpy as np
import pytest

from tests.compare.graphs import Pair, weights

LAYER = "m{0} = MatMul(x{0}, w{0}) r{0} = Tanh(m{0}) x{1} = Add(x{0}, r{0})"
LINEAR = LAYER.replace("Tanh", "Identity")
CHANGES = {
    "no activation": (LAYER, LINEAR, "activation"),
    "extra activation": (LINEAR, LAYER, "activation"),
    "no residual": (LAYER, "m{0} = MatMul(x{0}, w{0}) x{1} = Tanh(m{0})", "removed"),
}


def chains(folder, depth, *layers):
    given = {
        name: one / 8 for name, one in weights(**{f"w{n}": (8, 8) for n in range(depth)}).items()
    }
    bodies = [" ".join(layer.format(n, n + 1) for n in range(depth)) for layer in layers]
    last = f"y = Gather<axis=0>(x{depth}, first)"
    texts = [f"g (float[4,8] x0) => (float[] y) {{ {body} {last} }}" for body in bodies]
    return Pair(folder, *texts, given | {"first": np.array(0)})


@pytest.mark.parametrize("change", CHANGES)
def test_calls_grow_as_the_depth(tmp_path, change):
    *layers, kind = CHANGES[change]
    calls = []
    for depth in (2, 20, 80):  # the first only imports
        profile = cProfile.Profile()
        found = profile.runcall(chains(tmp_path, depth, *layers).diff)
        calls.append(pstats.Stats(profile).total_calls)
    assert calls[2] < 5 * calls[1]
    assert [one["kind"] for one in found.to_json()["differences"]] == [kind] * depth


def test_an_op_that_every_layer_lacks_is_shown_once(tmp_path):
    found = chains(tmp_path, 6, *CHANGES["no residual"][:2]).diff()
    assert str(found).count("only before has add") == 1
    assert "likewise in 5 more places" in str(found)
    assert "from x6" in found.to_json()["differences"][-1]["message"]
