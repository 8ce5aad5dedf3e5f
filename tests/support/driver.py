"""Commands in this process, for the many cases that need no interpreter of their own."""

import json

from click.testing import CliRunner

from orchestrator.cli import main
from orchestrator.config import settings


class Driver:
    def __init__(self, home):
        self.home = home

    def __call__(self, *words, code=0, input=None):
        settings.cache_clear()
        try:
            result = CliRunner().invoke(main, list(map(str, words)), input, self.home.env, catch_exceptions=False)
        finally:
            settings.cache_clear()
        assert result.exit_code == code, result.output
        return result

    def json(self, *words, code=0):
        return json.loads(self(*words, "-o", "json", code=code).stdout)

    def error(self, *words, code=1, input=None):
        result = self(*words, code=code, input=input)
        assert result.stdout == ""
        return result.stderr
