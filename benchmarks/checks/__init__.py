"""Fits and measures the checks. The .jsonl files here are model-written and model-labelled."""
