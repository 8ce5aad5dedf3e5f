"""Real provider packages on orch: installing them, what they need of a core, and the names they have dropped."""
