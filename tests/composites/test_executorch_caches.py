"""ExecuTorch's ops for a language model's cache, against the same work in plain PyTorch."""

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

import tracer
from tests.composites.checking import drawn
from tests.formats.executorch.writer import integer, program, tensor, value
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.steps.evaluator import Evaluator

QUERY, ROWS, CACHE, START = drawn(1, 2, 4, 3), drawn(1, 2, 2, 3), drawn(1, 7, 2, 3), 3
FEEDS = [QUERY, ROWS, CACHE, np.array(START)]


def expected(is_causal):
    """The one cache serves as keys and as values."""
    cache = np.concatenate([CACHE[:, :START], ROWS], 1)
    parts = [torch.from_numpy(one).transpose(1, 2) for one in (QUERY, cache, cache)]
    mask = torch.ones(2, 5, dtype=torch.bool).tril(START if is_causal else 5)
    return scaled_dot_product_attention(*parts, mask, enable_gqa=True).transpose(1, 2)


def result_of(path):
    main = run(tracer.load(path), Options()).main
    assert not [visit.unread for visit in main.visits if visit.unread]
    return Evaluator(dict(zip(main.inputs, FEEDS, strict=True))).value(main.outputs[-1])


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("is_fused", [False, True])
def test_a_program_attends_to_what_it_has_written(is_fused, is_causal, tmp_path):
    values = [tensor(one.shape, 512 * n, dtype=one.dtype.name) for n, one in enumerate(FEEDS)]
    values += [integer(0), value("Null"), value("Double"), value("Bool", ("Bool", is_causal))]
    values += [tensor(QUERY.shape, 4096), tensor([1], 8192), integer(2)]
    calls, rest = [("aten::_local_scalar_dense", 3, 4)], (5, 6, 7, 5, 8, 8)
    if is_fused:
        calls += [("llama::sdpa_with_kv_cache.out", 0, 1, 1, 2, 2, 4, 10, *rest)]
    else:
        calls += [("llama::update_cache.out", 1, 2, 4, 9, 9)]
        calls += [("llama::custom_sdpa.out", 0, 2, 2, 4, *rest)]
    (tmp_path / "m.pte").write_bytes(program(values, [0, 1, 2, 3], [8], calls))
    np.testing.assert_allclose(result_of(tmp_path / "m.pte"), expected(is_causal), atol=1e-5)


class Decoder(torch.nn.Module):
    def forward(self, query, rows, cache, start):
        torch.ops.llama.update_cache(rows, cache, start.item())
        return torch.ops.llama.custom_sdpa(query, cache, cache, start.item(), is_causal=True)


def test_an_export_attends_to_what_it_has_written(tmp_path):
    with torch.library._scoped_library("llama", "FRAGMENT") as library:
        if not hasattr(torch.ops.llama, "custom_sdpa"):  # as when ExecuTorch is not installed
            for schema in (
                "update_cache(Tensor value, Tensor(a!) cache, SymInt start_pos)",
                "custom_sdpa(Tensor query, Tensor key, Tensor value, SymInt start_pos, *,"
                " bool is_causal)",
            ):
                name = library.define(f"{schema} -> Tensor")
                library.impl(name, lambda first, *_, **__: torch.empty_like(first), "Meta")
        exported = torch.export.export(Decoder(), tuple(map(torch.from_numpy, FEEDS)))
        torch.export.save(exported, tmp_path / "m.pt2")
    np.testing.assert_allclose(result_of(tmp_path / "m.pt2"), expected(True), atol=1e-5)
