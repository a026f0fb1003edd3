"""The AGILE agent (Feng et al. 2024): the executor, its prompts, its players and its memory."""
