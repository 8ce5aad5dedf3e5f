"""Claims, supervises and records tries and jobs."""
