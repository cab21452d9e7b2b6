"""Every finding's code. A test holds the list to the source and to docs/findings.md."""

from __future__ import annotations

_CODES = """
assertion assumed-constant axis broadcast channels concat-size constant-overflow contraction
custom-activation custom-op cycle damaged-module dead-op dilated-same-pool divisibility
dropped-elements duplicate-name empty-result ends-in-zeros export-guard flex-op high-rank
input-range invalid-graph invalid-op layout-mixed lost-shape miscounted missing-function
missing-opset missing-weights mistyped-parameter needless-transpose negative-size newer-version
no-effect no-iteration no-signature node-order non-finite-weight other-signatures out-of-range
outside-effect pinned-dim rank reshape-size rule-failed runtime-differs several-signatures
size-mismatch skip-batch spare-weights split-size squeeze-size stale-shape target-fallback
target-refused target-unknown training-mode type-mismatch type-not-allowed unconverted-op unknown-op
unknown-shape unmade-blob unmade-input unread-module unreadable unrolled-loop unstated-input
unused-input weight-length window wrong-declared-type wrong-opset
"""
CODES = frozenset(_CODES.split())
