"""Tickets travel through a Celery broker, to `orch celery worker` on any machine."""
