"""Batches, and the lookups that go with them."""
