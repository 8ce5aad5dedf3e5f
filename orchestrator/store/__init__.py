"""Tables and queries: the only metadata SQL, and the only writer of state."""
