"""What two models require of their input sizes, and the sizes at which they are compared."""
