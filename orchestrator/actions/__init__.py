"""What people ask for, the same from the CLI, the web and a task."""
