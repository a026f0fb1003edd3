"""Worlds in which the agent calls tools, from Python code in a sandbox or by native tool calls."""
