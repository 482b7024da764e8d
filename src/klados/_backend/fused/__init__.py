"""Triton versions of the primitives, shared by torch's CUDA tensors and CuPy's arrays."""
