"""Steps, which apply meanings to tensors: their record, their graph, and their values."""
