"""Each op's operands, results, types and attributes, as its format's own registry gives them."""
