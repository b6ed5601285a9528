"""The daemon that joins the agent to the channels."""

import os
import sys
from importlib.machinery import PathFinder

# Another distribution may have a package named as one of ours, as Django Channels does.
_OURS = os.path.dirname(os.path.dirname(__file__))  # noqa: PTH120
if any(PathFinder.find_spec(n) != PathFinder.find_spec(n, [_OURS]) for n in ("agent", "channels")):
    sys.path.insert(0, _OURS)
