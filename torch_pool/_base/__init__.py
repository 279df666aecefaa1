"""Helpers that know nothing of pooling."""
