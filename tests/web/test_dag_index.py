"""The sorted list of DAGs is patched, and must then equal one that is sorted anew."""

import random

from orchestrator.queries.dag_list import Listed
from orchestrator.web.views.dags import _DagIndex


def test_a_patch_equals_a_new_index():
    pick = random.Random(0)
    listed = {name: Listed(name, None, (), (), False, name != "c", "", None, False) for name in "bAaBcd"}
    index = _DagIndex(listed)
    for _ in range(200):
        status = {field: pick.random() < 0.5 for field in ("is_paused", "has_failed", "is_running")}
        listed = listed | {name: listed[name]._replace(**status) for name in pick.sample(list(listed), 2)}
        earlier, index = index, index._patched(listed)
        assert index.by_status == _DagIndex(listed).by_status
        assert earlier.by_status == _DagIndex(earlier.listed).by_status
    assert index._patched(listed | {"a": listed["a"]._replace(tags=("new",))}) is None
    assert index._patched(listed | {"e": listed["a"]._replace(dag_id="e")}) is None
