"""Drag a box round an object in an event-camera recording, and track it. See `open` and `track`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evtrack.api import Track, open, track
    from evtrack.boxes import Box
    from evtrack.errors import EvtrackError, EvtrackWarning
    from evtrack.results import Result
    from evtrack.tracking.protocol import Candidate, Tracker

__all__ = ["Box", "Candidate", "EvtrackError", "EvtrackWarning", "Result", "Track", "Tracker", "open", "track"]
_HOMES = {
    "Box": "boxes",
    "Candidate": "tracking.protocol",
    "Tracker": "tracking.protocol",
    "EvtrackError": "errors",
    "EvtrackWarning": "errors",
    "Result": "results",
}


def __getattr__(name: str) -> Any:
    # On demand, so that `evtrack --help` and the capture process import none of it.
    if name not in __all__:
        raise AttributeError(f"module 'evtrack' has no attribute {name!r}")
    return getattr(import_module(f"evtrack.{_HOMES.get(name, 'api')}"), name)
