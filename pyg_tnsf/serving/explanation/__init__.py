"""The reasons for a score: how much each group of statistics adds, and the events behind it."""
