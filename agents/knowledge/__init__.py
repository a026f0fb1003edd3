"""What the agent can look up: documents, FAQs and tables of products, with the searches over them."""
