"""The server's handles on the processes that run authors' code."""
