"""Pooling from stock operators, for exported graphs and for devices without our kernels."""
