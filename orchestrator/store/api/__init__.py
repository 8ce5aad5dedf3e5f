"""What the REST API and the metrics read."""
