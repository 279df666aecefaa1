"""Where windows lie, and in which order tensors lie in memory."""
