"""Where a try's worker runs."""
