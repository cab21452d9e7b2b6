"""What two models ask of their input sizes, and which sizes they are compared at."""
