"""The operator's work at one moment: all that is saved, and that undo restores."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

from evtrack.measuring.calibration import Calibration
from evtrack.measuring.zones import Zone
from evtrack.results import TARGET_COLOURS
from evtrack.session.editing import retracked
from evtrack.session.rows import Rows, next_revision
from evtrack.session.runs import Run
from evtrack.session.spans import ALWAYS, Span
from evtrack.session.targets import Target
from evtrack.settings import Detect, Settings


@dataclass(frozen=True)
class SessionState:
    targets: tuple[Target, ...] = ()
    """Never empty: without any, it has one that awaits its first box."""
    settings: Settings = Settings()  # noqa: RUF009  (frozen)
    """For the next box."""
    calibration: Calibration = Calibration()  # noqa: RUF009  (frozen)
    zones: tuple[Zone, ...] = ()
    detect: Detect | None = None
    range_us: Span = ALWAYS
    """The in and out points. No target has rows outside them."""
    orientation: tuple[int, bool] = (0, False)
    """Of the view only: quarter turns, and whether it is mirrored."""

    def __post_init__(self) -> None:
        targets = (
            target if target.range_us == self.range_us else replace(target, range_us=self.range_us)
            for target in self.targets or [self.new_target()]
        )
        object.__setattr__(self, "targets", tuple(targets))

    @property
    def revision(self) -> tuple[int, int]:
        """It differs after every edit and every new row, also another session's. It costs next to nothing."""
        return self._revision, Rows.latest_revision

    @property
    def rows_revision(self) -> int:
        """It rises with every new row of its own."""
        return sum(run.rows.revision for run in self.runs)

    @cached_property
    def runs(self) -> list[Run]:
        return [run for target in self.targets for run in target.runs]

    @property
    def tracked(self) -> list[Target]:
        """The targets that have a box."""
        return [target for target in self.targets if target.segments]

    def only(self, target: Target) -> "SessionState":
        return replace(self, targets=(target,))

    def untracked(self) -> "SessionState":
        """The same boxes and edits without any rows."""
        return replace(self, targets=tuple(retracked(one, lambda box: box, keeps_rows=False) for one in self.targets))

    def new_target(self, name: str | None = None) -> Target:
        """An empty one, with a free name and the colour that was last used longest ago."""
        last_uses = {target.colour % len(TARGET_COLOURS): index for index, target in enumerate(self.targets)}
        colour = min(range(len(TARGET_COLOURS)), key=lambda colour: last_uses.get(colour, -1))
        return Target(name or free_name("target", {target.name for target in self.targets}), colour=colour)

    @cached_property
    def _revision(self) -> int:
        return next_revision()


def free_name(kind: str, taken: Collection[str], first: int | None = None) -> str:
    """Such as `zone 3`. Its number is at least `first`, which by default is one more than there are names."""
    return next(name for number in count(first or len(taken) + 1) if (name := f"{kind} {number}") not in taken)
