"""The longer NumPy forms of meanings. A meaning imports its kernel only when it computes."""
