"""What has gone wrong in a period, and what needs attention now. The first page and `orch status` show it.

Each query reads an index by time, or the work that is unfinished, so its cost does not grow with the history. With
`kept.py`, a web server reads only what has changed since it was last asked.
"""
