"""The household engine, its two task sources (generated homes, official ALFWorld games) and its expert."""
