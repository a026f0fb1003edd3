"""Worlds, the AGILE agent, EFCA credit and LOOP training. Knows nothing of the app."""
