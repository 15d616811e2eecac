"""Apply the operator's memory and update settings over those in a weights file."""

from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from evtrack.errors import SettingsError
from evtrack.settings import MODEL_TITLES, ModelChoice
from evtrack.trackers.specs import Libraries, MambaEVTSpec, Queue, Spec

Settings = TypeVar("Settings", bound=Struct)


def tuned(spec: Spec, choice: ModelChoice) -> Spec:
    title = MODEL_TITLES[spec.name]
    if not isinstance(spec, MambaEVTSpec):
        _refuse(choice, title, "memory", "short_term", "long_term")
        if spec.network.queue == "last-four":
            _refuse(choice, "a model trained with the paper's queue", "queue")
        update = _with(spec.update, interval=choice.update_interval, threshold=choice.update_threshold)
        return replace(spec, network=_with(spec.network, queue=choice.queue), update=update)
    _refuse(choice, title, "queue", "update_threshold")
    memory = spec.memory
    if choice.memory == "queue" and not isinstance(memory, Queue):
        memory = Queue(capacity=memory.short_term)
    if choice.memory == "libraries" and not isinstance(memory, Libraries):
        memory = Libraries()
    if isinstance(memory, Queue):
        _refuse(choice, "the queue memory", "long_term")
        memory = _with(memory, capacity=choice.short_term)
    else:
        memory = _with(memory, short_term=choice.short_term, long_term=choice.long_term)
    return replace(spec, memory=_with(memory, interval=choice.update_interval))


def _with(settings: Settings, **changes: Any) -> Settings:
    return replace(settings, **{name: value for name, value in changes.items() if value is not None})


def _refuse(choice: ModelChoice, subject: str, *names: str) -> None:
    for name in names:
        if getattr(choice, name) is not None:
            raise SettingsError(f"--{name.replace('_', '-')} does not apply to {subject}; leave it out.")
