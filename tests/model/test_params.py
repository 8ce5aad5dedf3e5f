import json
import socket

import pytest

from orchestrator.errors import UserError
from orchestrator.model.params import check_params, check_value
from orchestrator.model.spec import ParamSpec

COUNT = json.dumps({"type": "integer", "minimum": 1})


def test_conf_overrides_a_default_and_may_hold_other_keys():
    check_params({"n": ParamSpec(default="0", schema=COUNT)}, {"n": 2, "other": object()})


def test_every_fault_is_named():
    specs = {"low": ParamSpec(default="0", schema=COUNT), "text": ParamSpec(schema=COUNT), "absent": ParamSpec()}
    with pytest.raises(UserError) as caught:
        check_params(specs, {"text": "3"})
    assert str(caught.value).splitlines() == [
        "The param 'low' is not valid: 0 is less than the minimum of 1.",
        "The param 'text' is not valid: '3' is not of type 'integer'.",
        "The param 'absent' has no default, so the run's conf must give it a value.",
    ]


def test_a_fault_deep_inside_has_its_place_and_stays_short():
    with pytest.raises(UserError, match=r"at \[1\]: 'x+\.\.\.x+' is not of type") as caught:
        check_value("rows", [1, "x" * 10_000], {"items": {"type": "integer"}})
    assert len(str(caught.value)) < 200


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date", "2024-02-29", "2023-02-29"),
        ("date-time", "2024-01-01T10:00:00Z", "2024-01-01T10:00:00"),
        ("time", "12:13:14", "25:00:00"),
        ("duration", "P1DT2H", "1 day"),
        ("email", "a@example.com", "nobody"),
    ],
)
def test_formats_are_checked(name, good, bad):
    schema = {"type": ["string", "null"], "format": name}
    check_value("p", good, schema)
    check_value("p", None, schema)
    with pytest.raises(UserError, match=f"is not a '{name}'"):
        check_value("p", bad, schema)


def test_a_broken_schema_is_blamed():
    with pytest.raises(UserError, match="The schema of the param 'p' is not valid"):
        check_value("p", 1, {"type": "int"})


def test_a_remote_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        with pytest.raises(UserError, match="which it does not hold"):
            check_value("p", 1, {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"})
        with pytest.raises(BlockingIOError):
            server.accept()
