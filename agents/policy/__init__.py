"""Loading models, and sampling and scoring on token ids. Only `request` and `spec` work without torch."""
