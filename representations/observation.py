"""Everything that is known at the end of one window."""

from dataclasses import dataclass
from functools import partial

from evtrack.events import CameraFrame, Events, Image
from evtrack.representations.frames import Graded, Picture, Representation
from evtrack.representations.noise import excess_noise
from evtrack.representations.streams import GradedStream, Stream, binned, padded_part
from evtrack.representations.windows import Window


@dataclass(frozen=True)
class Observation:
    window: Window
    width: int
    height: int
    camera: CameraFrame | None = None
    """The latest frame taken by the window's end."""
    picture: Image | None = None
    """From an image folder: the stored picture, which the authors' models must see unchanged."""

    @property
    def events(self) -> Events:
        return self.window.events

    @property
    def t_start_us(self) -> int:
        return self.window.t_start_us

    @property
    def t_us(self) -> int:
        """The window's end."""
        return self.window.t_end_us

    def draw(self, representation: Representation = Picture()) -> Image:  # noqa: B008  (frozen)
        """(height, width, 3)."""
        if self.picture is not None and isinstance(representation, Picture):
            return self.picture
        if isinstance(representation, Graded):
            return self.stream(representation)(0, 0, self.width, self.height)
        return representation.render(self.window, self.width, self.height)

    def stream(self, representation: Representation) -> Stream:
        """The same, drawn only where it is asked for."""
        if isinstance(representation, Picture):
            return partial(padded_part, self.draw(representation))
        if isinstance(representation, Graded):
            return GradedStream(self.window, representation, excess_noise(self.window, self.width, self.height))

        def part(left: int, top: int, width: int, height: int, bin_px: int = 1) -> Image:
            return binned(representation.render(self.window, width, height, left, top), bin_px)

        return part
