"""A run's figures, laid out for a reader."""
