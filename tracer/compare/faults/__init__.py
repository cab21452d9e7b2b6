"""Once two tensors differ: which ops are to blame, and what the fault is called."""
