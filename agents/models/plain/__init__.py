"""The plain path: any causal model that transformers loads, through its own forward pass and cache."""
