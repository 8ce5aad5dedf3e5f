"""What DAG authors touch."""
