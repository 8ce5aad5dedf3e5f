"""The answers of both APIs are JSON, whatever text a user has stored."""

import json

import pytest

from orchestrator.web.api.routing import as_json


@pytest.mark.parametrize("airflow", [2, 3])
@pytest.mark.parametrize("text", ["北京", "half of one: \ud800"], ids=["whole", "half"])
def test_text_comes_back_unchanged(airflow, text):
    assert json.loads(as_json({"conf": text, "large": 10**30}, airflow=airflow).data) == {"conf": text, "large": 10**30}
