"""The simulate command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from evtrack.cli.console import progress_bar, say
from evtrack.cli.options import Overwrite
from evtrack.errors import OutputError, SettingsError
from evtrack.outputs import check_output

Model = Annotated[str, Option(metavar="mambaevt|sttrack")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]

MAX_STEPS, MAX_SIDE_PX = 100_000, 2048


def _known(model: str) -> str:
    if model.lower() not in ("mambaevt", "sttrack"):
        raise SettingsError(f"There is no model {model!r}; choose mambaevt or sttrack.")
    return model.lower()


def simulate(
    out: Annotated[
        Path,
        Option(
            metavar="FILE",
            help="A .aedat4, with the true boxes beside it as .csv; a .npz of samples; a suite's folder.",
        ),
    ],
    seed: Seed = 0,
    duration: Annotated[str, Option(metavar="TIME")] = "3s",
    window: Annotated[str, Option(metavar="TIME", help="The time per true box, to which motion is scaled.")] = "20ms",
    sensor: Annotated[str, Option(metavar="WxH")] = "346x260",
    distractors: Annotated[int, Option(min=0, max=20, help="Other moving objects.")] = 2,
    frames: Annotated[bool, Option("--frames", help="Add camera frames.")] = False,
    demo: Annotated[bool, Option("--demo", help="The demo's scene instead of a random one.")] = False,
    samples: Annotated[int | None, Option(min=1, max=10_000, help="Write this many training samples instead.")] = None,
    model: Model = "mambaevt",
    suite: Annotated[
        int | None, Option(min=1, max=1000, help="Write the suite instead, with this many sequences a challenge.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Simulate a recording with true boxes, the evaluation suite, or training samples."""
    import numpy as np

    from evtrack.ingest.options import parse_options
    from evtrack.quantities import parse_duration_us
    from evtrack.training import simulate as simulating

    if suite:
        return _write_suite(out, suite, seed, overwrite)
    if out.suffix != (suffix := ".npz" if samples else ".aedat4"):
        raise OutputError(f"{out} must end in {suffix}; rename it.")
    for path in [out] if samples else [out, out.with_suffix(".csv")]:
        check_output(path, overwrite)
    with progress_bar("Simulating") as progress:
        if samples:
            simulating.write_samples(_known(model), samples, seed, out, progress)
            return say(f"Wrote {samples:,} simulated samples to {out}.")
        size, step_us = parse_options({"sensor": sensor}).sensor or (0, 0), parse_duration_us(window)
        steps = parse_duration_us(duration) // max(step_us, 1)
        if not (2 <= steps <= MAX_STEPS and step_us >= 100 and min(size) >= 32 and max(size) <= MAX_SIDE_PX):
            raise SettingsError(
                f"The simulator takes 2 to {MAX_STEPS:,} windows of at least 100us, and 32 to {MAX_SIDE_PX} "
                "pixels "
                "a side; change --duration, --window or --sensor."
            )
        rng = np.random.default_rng(seed)
        setup = (
            simulating.demo_setup() if demo else simulating.random_setup(rng, size, steps, step_us, distractors, frames)
        )
        truth = simulating.write_simulation(rng, setup, out, progress)
    say(f"Wrote the simulated recording {out}, and {len(truth):,} true boxes to {out.with_suffix('.csv')}.")


def _write_suite(folder: Path, each: int, seed: int, overwrite: bool) -> None:
    from evtrack.training.suite import suite_paths, write_suite

    paths = suite_paths(folder, each)
    for path in filter(Path.exists, [*paths, *(path.with_suffix(".csv") for path in paths)]):
        check_output(path, overwrite)
    with progress_bar("Simulating") as progress:
        write_suite(folder, each, seed, progress)
    say(f"Wrote {len(paths):,} simulated sequences to {folder}; evtrack eval takes that folder.")
