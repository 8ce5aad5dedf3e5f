import socket
import time


def wait_for(condition, timeout=60, explain=lambda: ""):
    """The first true value of `condition()`. The time-out only bounds a failure."""
    give_up = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < give_up, f"still waiting after {timeout} s\n{explain()}"
        time.sleep(0.03)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
