"""The multi-turn base tasks of the Berkeley Function Calling Leaderboard, played in its own simulators."""
