"""Imitation and LOOP. A run is a folder; `python -m agents.training RUN_FOLDER` carries it out."""
