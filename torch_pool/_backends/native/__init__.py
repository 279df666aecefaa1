"""The back end of our own kernels."""
