"""The web UI and the REST API: parse the request, call an action, present the answer."""
