"""Each reduction with all its options, composed from a back end's operators."""
