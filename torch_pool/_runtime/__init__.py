"""The compiled operators: loading them, checking them on a GPU, and calling them."""
