"""The map for DBOS: a step for each item, in several workflows at once, on SQLite."""

import sys

from dbos import DBOS
from probe import FOLDER, SIZE, mark


@DBOS.step()
def double(n):
    mark(n)
    return 2 * n


@DBOS.workflow()
def share(first, step):
    for n in range(first, SIZE, step):
        double(n)


if __name__ == "__main__":
    slots = int(sys.argv[1])
    database = f"sqlite:///{FOLDER}/dbos.db"
    DBOS(config={"name": "benchmark", "system_database_url": database, "enable_otlp": False, "log_level": "ERROR"})
    DBOS.launch()
    for workflow in [DBOS.start_workflow(share, first, slots) for first in range(slots)]:
        workflow.get_result()
    DBOS.destroy()
