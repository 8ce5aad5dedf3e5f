"""Watches the dags folder and turns its files into specs, through children."""
