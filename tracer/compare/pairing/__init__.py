"""What stands for what in the other model: inputs, sizes, identical ops and layers."""
