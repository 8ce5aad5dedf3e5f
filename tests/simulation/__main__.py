"""Run a range of seeds: `python -m tests.simulation 0 10000`. One seed alone also prints its trace."""

import argparse
import gc
import sys
import time
import traceback
from collections import Counter

from tests.simulation.stage import stage
from tests.simulation.world import World

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("first", type=int)
parser.add_argument("end", type=int, nargs="?", help="the first seed that is not run")
options = parser.parse_args()
seeds, failures, moves = range(options.first, options.end or options.first + 1), 0, Counter()

with stage() as db:
    gc.set_threshold(50_000)
    for seed in seeds:
        world = World(db, seed)
        try:
            world.live()
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {str(error).partition(chr(10))[0]}", flush=True)
            if options.end is None:
                print(*world.oracle.specs.items(), *(entry for entry in world.trace if entry[2] is not None), sep="\n")
                print(*world.oracle.seen.runs.values(), *world.oracle.seen.instances.values(), sep="\n")
                traceback.print_exc(file=sys.stdout)
        moves += world.oracle.moves
        if seed % 250 == 249:
            print(f"seeds {options.first} to {seed} have run", flush=True)
print(f"{len(seeds):,} seeds, {moves.total():,} moves of {len(moves)} kinds, {time.process_time():.0f} s of CPU")
print(f"{failures:,} failed")
sys.exit(bool(failures))
