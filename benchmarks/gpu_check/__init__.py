"""Measures a GPU with no download, and writes a report that can be pasted into an issue."""

Finding = tuple[bool | None, str]
"""Whether a goal is met, or None for a figure that has no goal; and the figure in words."""
