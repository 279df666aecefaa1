class PoolError(ValueError, RuntimeError):
    """A bad value, rank, shape or element type. Code that catches torch's errors catches it too."""

    __module__ = "torch_pool"
