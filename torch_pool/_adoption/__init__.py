"""Switching existing models over. Sits on top of the public modules."""
