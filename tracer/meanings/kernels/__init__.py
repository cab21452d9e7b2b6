"""The longer NumPy code behind the meanings' values. It is imported only to compute them."""
