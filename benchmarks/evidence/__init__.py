"""The long runs behind docs/results.md."""
