"""The Microscope page, and a module for each of its tools."""
