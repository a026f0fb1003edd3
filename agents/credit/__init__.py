"""EFCA and advantages: pure functions on numbers and text."""
