"""The app: command line, workspace and browser interface."""
