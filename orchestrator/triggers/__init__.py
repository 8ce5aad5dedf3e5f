"""The built-in triggers, which wait for deferred tasks."""
