import socket
import time


def wait_for(condition, timeout=60, explain=lambda: ""):
    """The first true value of `condition()`. The time-out only bounds a failure."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < timeout, f"still waiting after {timeout} s\n{explain()}"
        time.sleep(min(0.02 + waited / 20, 0.1))  # Asking takes CPU from what is being waited for.
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
