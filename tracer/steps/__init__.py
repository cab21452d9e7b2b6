"""Steps, which apply meanings to tensors: their records, their graph, and their values."""
