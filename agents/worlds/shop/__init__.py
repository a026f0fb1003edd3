"""A web shop in text, held to WebShop (Yao et al. 2022) by transcripts of its own environment."""
