"""What each format's own registry says of its ops: operands, results, types and attributes."""
