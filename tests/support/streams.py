"""A real server on loopback, and a real capture process round a scripted camera."""

import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from evtrack.ingest.live.server import StreamServer
from evtrack.ingest.opening import open_recording

SCRIPTED_CAPTURE = (sys.executable, "-P", str(Path(__file__).with_name("scripted_capture.py")))
EVTRACK = (sys.executable, "-P", "-m", "evtrack")


@contextmanager
def serving(path, port=0, **options):
    with open_recording(path) as recording, StreamServer(recording, "127.0.0.1", port, **options) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield f"tcp://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
            thread.join()
