"""The first keeper of a host: `python -m orchestrator.runtime SOCKET_FD [FD_TO_HOLD]`."""

import sys

from orchestrator.runtime import child
from orchestrator.runtime.keeper import Keeper
from orchestrator.wire import ROOT, Channel

host, *held = map(int, sys.argv[1:])
del sys.argv[1:]
child.prepare_interpreter()
Keeper(ROOT, Channel(host), child.Runner(), held).serve()
