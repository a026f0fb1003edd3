"""The Microscope tab, and a module for each of its tools."""
