"""What it means that real Airflow is installed in the Python that orch runs on."""

import sys
from importlib import metadata

from orchestrator.model.providers import AIRFLOW_PACKAGES


def about_real_airflow() -> str | None:
    found = [each for name in AIRFLOW_PACKAGES for each in metadata.distributions(name=name, path=sys.path)]
    if not found:
        return None
    names = " ".join(dict.fromkeys(each.name for each in found))
    return (
        f"{found[0].name} {found[0].version} is installed beside orch. DAG files, tasks and the programs that tasks "
        "start get orch's names and command. But elsewhere, as in a shell or a cron job, `airflow` and `import "
        "airflow` are Airflow's own, and act on Airflow's database, not on orch's. Remove it with `pip uninstall "
        f"{names}`, and install requirements with `orch providers install -r FILE`."
    )
