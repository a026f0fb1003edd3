"""Scores a player on a world's tasks, with an interval."""
