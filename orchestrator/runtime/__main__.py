"""The first keeper of a host, or its successor: `python -m orchestrator.runtime ID SOCKET_FD [FD_TO_HOLD]`.

Where a fork is unsafe, each child starts here too: `python -m orchestrator.runtime child KEEPER_ADDRESS SOCKET_FD`.
"""

import os
import sys

from orchestrator.forkserver import fork_hooks, huge_pages

SDK_MEGABYTES = 12

words = sys.argv[1:]
del sys.argv[1:]
is_child = words[0] == "child"

with huge_pages.heap_in_one_piece(0 if is_child else SDK_MEGABYTES):
    fork_hooks.import_threading_and_logging()
    from orchestrator.files.freshness import ABSENT, installation

    # Packages may change during the import below. Python never looks again at a folder that it has found missing.
    installed = installation() | {folder: ABSENT for folder in sys.path if not os.path.exists(folder)}

    from orchestrator.runtime import child

if is_child:
    child.become_child(words[1], int(words[2]))
own_id, host, *held = map(int, words)
child.become_first_keeper(own_id, host, held, installed)
