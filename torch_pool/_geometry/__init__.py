"""A call as plain data: its windows, its options, and the memory order of its result."""
