"""The fast path: many contexts packed into one row, for the architectures on which it is tested."""
