"""Parameters, the kinds of model, noise and data."""
