"""From the options of `evtrack track`, or the keywords of `evtrack.track`, to one checked request."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import msgspec

from evtrack.boxes import Box
from evtrack.errors import SettingsError
from evtrack.events import Source
from evtrack.quantities import parse_box, parse_boxes, parse_duration_us, parse_span_us, parse_windowing
from evtrack.settings import Checked, Detect, Filters, ModelChoice, Settings, checked

if TYPE_CHECKING:
    from evtrack.session.state import SessionState
    from evtrack.tracking.protocol import Tracker

Duration: TypeAlias = str | timedelta
BoxLike: TypeAlias = str | Sequence[float]
Boxes: TypeAlias = BoxLike | Sequence[BoxLike] | Mapping[str, BoxLike]


class Request(NamedTuple):
    boxes: dict[str, Box]
    detect: Detect | None
    start_us: int
    at_us: int
    end_us: int | None
    """All three count from the first event."""
    settings: Settings
    own_tracker: "Tracker | None"
    device: str

    def tracker(self, source: Source | None) -> "Tracker":
        if self.own_tracker is not None:
            from evtrack.tracking.checking import CheckedTracker

            return CheckedTracker(self.own_tracker)
        from evtrack.models.loading import load_model_for
        from evtrack.pipeline.warm_up import warm_up_network

        model = load_model_for(source, self.settings.model, self.device)
        # A full-size network's step would be felt in every run.
        if model.spec.network.detail_width:
            warm_up_network(model)
        return model


def parse_request(
    like: "SessionState | None",
    *,
    box: Boxes | None,
    detect: bool,
    min_size: float | None,
    max_size: float | None,
    max_targets: int | None,
    at: Duration | None,
    start: Duration,
    end: Duration | None,
    window: Duration | None,
    stride: Duration | None,
    window_scale: float,
    model: "str | Tracker | None",
    weights: str | PathLike[str] | None,
    device: str,
    raw: bool,
    hot_pixels: bool,
    noise_filter: Duration | None,
    refractory: Duration | None,
    exclude: Sequence[BoxLike] | None,
    **tuning: Any,
) -> Request:
    """The options that are left out take their values from the session `like`, if there is one."""
    base = like.settings if like else Settings()
    filters = _changed(
        base.filters,
        Filters,
        hot_pixels=hot_pixels,
        noise_us=None if noise_filter is None else parse_duration_us(noise_filter),
        refractory_us=None if refractory is None else parse_duration_us(refractory),
        excluded=[list(parse_box(region)) for region in (*base.filters.excluded, *(exclude or ()))],
    )
    name, own = (model and model.lower(), None) if isinstance(model, str | None) else (None, model)
    # One model's options mean nothing to another.
    choice = base.model if model is None and not weights else ModelChoice()
    choice = _changed(choice, ModelChoice, name=name, weights=weights and fspath(weights), **tuning)
    if own is not None and choice != ModelChoice():
        raise SettingsError("Weights and model options do not apply to your own tracker; leave them out.")
    windowing = parse_windowing(window, stride, window_scale)
    settings = Settings(base.windowing if window is None else windowing, choice, filters, raw or base.raw)
    limits = {"min_size_px": min_size, "max_size_px": max_size, "max_targets": max_targets}
    if not detect and any(limit is not None for limit in limits.values()):
        raise SettingsError("--min-size, --max-size and --max-targets apply to Detect; add --detect.")
    wanted = _changed((like and like.detect) or Detect(), Detect, **limits) if detect else None
    if box is None and not detect:
        raise SettingsError(
            "There is no box; add --box X,Y,W,H or --detect, or draw one in the window with evtrack SOURCE."
        )
    start_us, end_us = parse_span_us(start, end)
    at_us = start_us if at is None else parse_duration_us(at)
    if at_us < start_us or (end_us is not None and at_us >= end_us):
        raise SettingsError("--at lies outside the span from --start to --end; all three count from the first event.")
    if detect and at_us != start_us:
        raise SettingsError("Detect runs forwards only; use --start in place of --at.")
    return Request({} if box is None else parse_boxes(box), wanted, start_us, at_us, end_us, settings, own, device)


def _changed(base: Checked, kind: type[Checked], **options: Any) -> Checked:
    """`base` with those of the options that are not at their defaults."""
    defaults = msgspec.structs.asdict(kind())  # type: ignore[arg-type]
    given = {
        name: value for name, value in options.items() if name not in defaults or value not in (None, defaults[name])
    }
    return checked(kind, **msgspec.to_builtins(base) | given)
