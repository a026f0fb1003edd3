"""Language models: loading, sampling and scoring, locally or on an endpoint."""
