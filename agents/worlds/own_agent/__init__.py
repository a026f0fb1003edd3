"""A user's whole agent as a world. It calls the chat API, and each of its calls is a step."""
