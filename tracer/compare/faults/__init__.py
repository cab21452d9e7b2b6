"""Where two tensors differ: finds the ops that are at fault, and names the fault."""
