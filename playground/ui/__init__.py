"""The browser interface: a module for each tab, with HTML and figures as pure functions."""
