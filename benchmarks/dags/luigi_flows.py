"""The chain and the fan for Luigi, at its lightest: no output files, no central scheduler and no log."""

import sys

import luigi
from probe import SIZE, mark


class Leaf(luigi.Task):
    n = luigi.IntParameter()

    def complete(self):
        return False

    def run(self):
        mark(self.n)


class Step(Leaf):
    def requires(self):
        return [Step(self.n - 1)] if self.n else []


if __name__ == "__main__":
    luigi.configuration.get_config().set("worker", "check_unfulfilled_deps", "false")
    shape, slots = sys.argv[1:]
    tasks = [Step(SIZE - 1)] if shape == "chain" else [Leaf(n) for n in range(SIZE)]
    sys.exit(not luigi.build(tasks, local_scheduler=True, workers=int(slots), log_level="ERROR"))
