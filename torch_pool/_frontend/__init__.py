"""What the public functions and modules are made of: torch's rules, and the way in."""
