"""Variants of a run, each with several seeds, as one job; and what their results say."""
