"""The classifier that reads a customer's message: its data, its fitting and its scores."""
