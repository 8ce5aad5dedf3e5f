"""What a Bash task holds while its command runs."""

import time

from benchmarks.engines import Server
from benchmarks.scenario import Figures, Row, Scenario, Under

SETTLING_SECONDS = 5
"""By then a keeper has dismissed the spare processes of a burst, and those that parsed the file have left."""


def memory_of_a_shell(orch: Server) -> Figures:
    """The figure is what all of orch's processes grow by, from one running shell to many. Each runs a `sleep`."""
    home = orch.home
    orch.configure("core", parallelism=orch.size)
    home.add("bash_resting")
    orch.prepare()
    orch.start()
    orch.wait_for_marks(1)
    time.sleep(SETTLING_SECONDS)
    before = home.megabytes()
    (home.path / "marks.gate").touch()
    orch.wait_for_marks(1 + orch.size)
    time.sleep(SETTLING_SECONDS)
    return ((home.megabytes() - before) / (orch.size - 1),)


_ROW = Row("Each running Bash task", "MB", (Under(2),))
SHELLS = Scenario("bash-memory", memory_of_a_shell, (_ROW,), ("orch",), (20, 100), (5, 10))
