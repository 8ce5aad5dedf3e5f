"""The evidence for each listed library: it is safe to fork, and holds nothing that two tries must not share.

Two fresh processes import them all. A value that differs between the two is one that forks would have in common.
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from orchestrator.forkserver.warm import libraries
from tests.compat.providers.environment import WITH_PROVIDERS

pytestmark = pytest.mark.timeout(1800)

MORE = ["matplotlib.pyplot", "scipy.stats", "sklearn.ensemble", "snowflake.connector", "mysql.connector", "ruamel.yaml"]
CANNOT_LOAD = {"_mysql_connector"}
"""It needs a newer OpenSSL than Debian 12 has, and its package then does without it."""
HARMLESS = {
    "an address in memory": r"_addr$|\._handle$|\._ident$|_EMPTY_HASH$|\._orig\.\d|\._sa_instrumented$",
    "compared with the real process id before use": r"FileSystem\._pid$|\._rng(_pid)?$|^filelock\..*process_identity",
    "new in each fork": r"^random\._inst$|\._native_id$",
    "a key or a marker that never leaves the process": r"^opentelemetry\..*_KEY$|\.helper_threads\.STOP$",
    "left behind by a loop or a probe": r"^(scipy\.sparse\._data|joblib\._multiprocessing_helpers)\.name$",
    "known only to a try's own children, as it is under Airflow's forks": r"^multiprocessing\..*\.authkey$",
    "the order of a set": r"Visitor\.unsupported_nodes\.",
    "how long the import took": r"^snowflake\..*\._load_time$",
    "a date in the comments of generated code": r"^numpy\.f2py\.rules\.generationtime$",
    "of the interpreter, and so of its keeper": r"^sys\.|^logging\._startTime$",
}


@pytest.fixture(scope="module")
def states(provider_home):
    root = next(WITH_PROVIDERS.folder.glob("lib/*/site-packages"))
    found = (path for kind in ("hooks", "operators") for path in root.glob(f"airflow/providers/**/{kind}/[!_]*.py"))
    of_providers = sorted(".".join(path.relative_to(root).with_suffix("").parts) for path in found)
    # These load Ray, or what `DRAW_NAMES` holds. A keeper refuses both.
    modules = [*sorted(listed()), *MORE, *(name for name in of_providers if not re.search("ray|vertex_ai", name))]

    def state(number):
        result = provider_home.path / f"state-{number}.json"
        script = Path(__file__).with_name("checks") / "library_state.py"
        env = provider_home.env | {"PYTHONHASHSEED": "0"}
        provider_home.orch("python", script, result, "loopback_only", *modules, env=env, timeout=1500)
        return json.loads(result.read_text())

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(state, (1, 2)))


def listed():
    return set(re.sub("#.*", "", Path(libraries.__file__).with_suffix(".txt").read_text()).split())


def test_every_listed_library_is_imported_here(states):
    loaded = {name for module in states[0]["modules"] for name in (module, module.partition(".")[0])}
    assert listed() - loaded - CANNOT_LOAD == set()


def test_they_leave_no_thread_and_no_open_file_and_draw_nothing_from_numpy(states):
    assert states[0]["hazards"] == []
    assert not states[0]["has_drawn"]


def test_what_differs_between_two_imports_is_harmless_or_refused(states):
    first, second = (state["values"] for state in states)
    assert len(first) > 100_000
    known = "|".join((*HARMLESS.values(), *(f"^{re.escape(module)}" for module in libraries.DRAW_NAMES)))
    differing = {path: value for path, value in first.items() if second.get(path, value) != value}
    assert {path: value for path, value in differing.items() if not re.search(known, path)} == {}
