"""SciPy's filters and pandas's rolling windows, as calls of the general poolings."""
