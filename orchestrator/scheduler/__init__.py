"""The loop: read events, decide, write, hand off."""
