"""Each reduction as one object. reduction.py says what that has."""
