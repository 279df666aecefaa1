"""Runs a resolved call on any kind of tensor, with its derivatives."""
