"""Worlds that other people write: a base class, an adapter for Gymnasium, loading them safely, and a checker."""
