"""The first keeper of a host, or its successor: `python -m orchestrator.runtime ID SOCKET_FD [FD_TO_HOLD]`.

Where a fork is unsafe, each child starts here too: `python -m orchestrator.runtime child KEEPER_ADDRESS SOCKET_FD`.
"""

import os
import sys

from orchestrator.files.freshness import ABSENT, installation

# Packages may change during the import below. Python never looks again at a folder that it has found missing.
installed = installation() | {folder: ABSENT for folder in sys.path if not os.path.exists(folder)}

from orchestrator.runtime import child  # noqa: E402

words = sys.argv[1:]
del sys.argv[1:]
if words[0] == "child":
    child.become_child(words[1], int(words[2]))
own_id, host, *held = map(int, words)
child.become_first_keeper(own_id, host, held, installed)
