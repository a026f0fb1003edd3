"""The memory bank: text in SQLite, found again through a vector index."""
