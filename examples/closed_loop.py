"""Act whenever the target crosses the middle of the view: python closed_loop.py camera X,Y,W,H"""

import sys

import evtrack


def act(side: str, result: evtrack.Result) -> None:
    """Switch your stimulus here."""
    print(side, result.t_us, flush=True)


def main(source: str, box: str) -> None:
    side = None
    # Live, the loop always gets the newest window, so a slow `act` skips windows instead of piling up delay.
    with evtrack.track(source, box, window="10ms") as track:
        for result in track:
            if result.box is None or result.state == "uncertain":
                continue
            now = "left" if result.box.centre[0] < track.source.width / 2 else "right"
            if now != side:
                act(side := now, result)


if __name__ == "__main__":
    main(*sys.argv[1:])
