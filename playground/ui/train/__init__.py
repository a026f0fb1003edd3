"""Train and compare: runs, sweeps, and two agents on the same tasks."""
