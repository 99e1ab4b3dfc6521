"""Event logs: the container, and how files and users' values become one."""
