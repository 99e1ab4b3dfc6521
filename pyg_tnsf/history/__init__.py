"""What the events before a time say, in flat arrays with compiled lookups."""
