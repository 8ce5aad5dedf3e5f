"""Follows the tutorial as a reader would, from the point where orch is installed."""

import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.home import ORCH, Home
from tests.support.waiting import free_port, wait_for

PAGE = Path(__file__).parents[2] / "docs/learn/tutorial.md"
# These show the scheduler's progress, so a reader who comes too early repeats them. All others run once.
REPEATABLE = ("orch why", "orch dags list-runs", "orch tasks states-for-dag-run")


def matches(shown, printed):
    """In the page, `...` alone on a line stands for any lines, and elsewhere for any part of one."""
    lines = (
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in shown.splitlines()
    )
    return re.fullmatch("".join(lines), printed)


class Reader:
    def __init__(self, home):
        self.home = home
        self.port = free_port()
        self.file = self.server = None
        home.configure("webserver.web_server_port", self.port)

    def save(self, text):
        self.file = self.home.write(re.match(r"# ~/orchestrator/(\S+)\n", text)[1], text)

    def edit(self, diff):
        old, new = ("".join(re.findall(rf"(?m)^[ {sign}](.*\n)", diff)) for sign in "-+")
        text = self.file.read_text()
        assert text.count(old) == 1
        self.home.write(self.file, text.replace(old, new))

    def type_in(self, session):
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", session):
            program, *words = shlex.split(command)
            assert program == "orch"
            if words == ["standalone"]:
                self.server = self.home.start(*words)
                self.expect(shown.replace("8080", str(self.port)) + "...", lambda: self.home.service_log)
            elif command.startswith(REPEATABLE):
                self.expect(shown, lambda words=words: self.output_of(words))
            else:
                printed = self.output_of(words)
                assert matches(shown, printed), f"{command}\n{printed}"

    def output_of(self, words):
        """Both streams, in the order in which a terminal shows them."""
        env = self.home.env | {"PYTHONUNBUFFERED": "1"}
        return subprocess.check_output(
            [*ORCH, *words], env=env, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, text=True, timeout=120
        )

    def expect(self, shown, read):
        wait_for(lambda: matches(shown, read()), explain=lambda: f"The page shows:\n{shown}\norch prints:\n{read()}")


@pytest.fixture
def reader(tmp_path):
    home = Home(tmp_path / "orchestrator")
    del home.env["ORCH__CORE__DAGS_ARE_PAUSED_AT_CREATION"]
    yield Reader(home)
    home.close()


@pytest.mark.slow
def test_each_command_prints_what_the_page_shows(reader):
    steps = {"python": reader.save, "diff": reader.edit, "console": reader.type_in}
    (_, installation), *blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", PAGE.read_text())
    assert "pip install" in installation
    for kind, text in blocks:
        steps[kind](text)

    assert [run.state for run in reader.home.runs("sales")] == ["success"] * 5
    assert (reader.home.dags / "tutorial.py").exists()
    reader.server.send_signal(signal.SIGINT)
    reader.server.wait(60)
