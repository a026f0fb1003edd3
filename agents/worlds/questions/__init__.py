"""Streams of questions: the generated `support`, three benchmarks, and a user's own."""
