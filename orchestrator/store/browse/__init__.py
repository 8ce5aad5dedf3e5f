"""What the web pages read. Each query costs about what its page shows, however long the history is."""
