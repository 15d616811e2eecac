"""Keeps an answer that the window asks for many times a second."""

from collections.abc import Callable
from typing import Generic, TypeVar

Answer = TypeVar("Answer")


class Memo(Generic[Answer]):
    """The latest answer only, so that it holds on to no old rows. Any thread may use it."""

    def __init__(self) -> None:
        self._held: tuple[object, Answer] | None = None

    def get(self, key: object, work_out: Callable[[], Answer]) -> Answer:
        held = self._held
        if held is None or held[0] != key:
            held = self._held = key, work_out()
        return held[1]
