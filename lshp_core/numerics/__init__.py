"""Sparse matrices, indexing and search, shared by the kernels."""
