"""The back end of stock torch operators, for exported graphs and devices without our kernels."""
