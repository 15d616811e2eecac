"""Scores as a table, as JSON and as plots."""

import io
import json
from itertools import groupby
from pathlib import Path

from matplotlib.figure import Figure

from evtrack.evaluation.metrics import CONVENTION_TITLES, ERRORS_PX, NORMALISED_ERRORS, OVERLAPS
from evtrack.evaluation.scoring import Scored
from evtrack.files import write_files

PLOTS = (
    ("Success", "IoU above", OVERLAPS, "SR"),
    ("Precision", "Centre error within (px)", ERRORS_PX, "PR at 20 px"),
    ("Normalised precision", "Centre error within (box sizes)", NORMALISED_ERRORS, "NPR at 0.2"),
)


def table(scored: Scored, dataset_size: int) -> list[str]:
    rows = {CONVENTION_TITLES[convention]: scored.mean(convention).scores() for convention in scored.curves}
    groups = [(name, list(part)) for name, part in groupby(scored.sequences, lambda sequence: sequence.group)]
    if len(groups) > 1 and "python" in scored.curves:
        rows |= {f"  {name or '.'}": scored.mean("python", part).scores() for name, part in groups}
    width, columns = max(map(len, rows)), next(iter(rows.values()))
    return [
        f"{scored.tracker}: {len(scored.sequences):,} of {dataset_size:,} sequences",
        " " * width + "".join(f"{column:>16}" for column in columns),
        *(f"{title:{width}}" + "".join(f"{value:16.2f}" for value in row.values()) for title, row in rows.items()),
        *(f"The {CONVENTION_TITLES[convention]} refuses {reason}." for convention, reason in scored.refusals.items()),
    ]


def report_files(folder: Path, name: str) -> tuple[Path, Path]:
    return folder / f"{name}_scores.json", folder / f"{name}_plots.png"


def write_report(scores: Path, plots: Path, trackers: list[Scored]) -> None:
    _figure(trackers).savefig(picture := io.BytesIO(), format="png")
    write_files({scores: scores_json(trackers), plots: picture.getvalue()})


def scores_json(trackers: list[Scored]) -> bytes:
    content = [
        {"tracker": scored.tracker}
        | {
            convention: {
                "mean": scored.mean(convention).scores(),
                "sequences": {sequence.name: curves.scores() for sequence, curves in each.items()},
            }
            for convention, each in scored.curves.items()
        }
        for scored in trackers
    ]
    return json.dumps({"format_version": 1, "trackers": content}, indent=1).encode()


def _figure(trackers: list[Scored]) -> Figure:
    figure = Figure((13, 8), layout="constrained")
    for (convention, scorer), row in zip(CONVENTION_TITLES.items(), figure.subplots(2, 3), strict=True):
        means = [(scored.tracker, scored.mean(convention)) for scored in trackers if convention in scored.curves]
        for index, ((title, x_label, thresholds, score), axes) in enumerate(zip(PLOTS, row, strict=True)):
            lines = [axes.plot(thresholds, curves[index])[0] for _, curves in means]
            axes.set(title=f"{title}, {scorer}", xlabel=x_label, ylabel="Rows (%)", ylim=(0, 100))
            axes.set_xlim(0, thresholds[-1])
            axes.grid(alpha=0.3)
            legend = axes.legend(lines, [f"{curves.scores()[score]:.1f} {name}" for name, curves in means], title=score)
            for text in legend.get_texts():
                text.set_parse_math(False)
    return figure
