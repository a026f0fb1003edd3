"""AppWorld (Trivedi et al. 2024), as a client of its environment server."""
