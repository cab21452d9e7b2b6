"""The diff: whether two models compute the same, and where they do not.

`models.compare` is the way in, and `record` is what it returns. The stages, each of which imports
only those above it:

- `arrays`: tolerances, and arrangements of axes.
- `steps`: each model alone, as a step graph with the values of its constants.
- `sizes`: the input sizes that both models allow, and those at which a step changes its ways.
- `pairing`: inputs, state and *anchors*, which are layers and ops whose values are not modelled.
- `proof`: what the structure alone shows to be equal, at every size.
- `regions`: the ledger of which ops correspond, from which the report's regions are made.
- `probing`: random values at the anchors, and the tensors that are equal on them.
- `faults`: the ops to blame where tensors differ, and the kind of the fault.
- `checks`: the walk over the anchors and the outputs, which drives the three before it.

`measured` is the record of `trace diff --run`.
"""
