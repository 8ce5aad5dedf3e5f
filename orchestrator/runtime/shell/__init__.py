"""Bash tasks that need no Python beside their shell: a try is planned ahead, and its keeper runs the command."""
