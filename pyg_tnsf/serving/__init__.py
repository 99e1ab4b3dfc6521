"""Live predictions from a trained model."""
