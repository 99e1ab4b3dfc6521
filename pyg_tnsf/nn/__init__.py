"""Layers, memories and losses."""
