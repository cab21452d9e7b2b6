"""What each format's loader refuses in a node, whatever its operands hold."""
