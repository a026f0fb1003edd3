"""This project against the usual ways of doing the same work. docs/performance.md has the figures."""
