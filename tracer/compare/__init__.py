"""The diff: whether two models compute the same, and where they do not.

Call `models.compare`. It returns the records of `record`, `details` and `conditions`. Each of these
stages imports only those above it:

- `arrays`: tolerances, and arrangements of axes.
- `steps`: each model alone, as a step graph with the values of its constants.
- `sizes`: the input sizes that both models allow, and those at which a step behaves differently.
- `pairing`: inputs, state and *anchors*, which are layers and ops whose values are not modelled.
- `proof`: what the structure alone shows to be equal, at every size.
- `regions`: the ledger of which ops correspond, from which the report's regions are made.
- `probing`: *probes*, which are random values at the anchors, and the tensors that agree on them.
- `faults`: the ops that are at fault where tensors differ, and the kind of the fault.
- `checks`: the walk over the anchors, which drives the three stages above, and all other checks.

`tensors` compares a file of weights with a model. `measured` is the record of `trace diff --run`.
"""
