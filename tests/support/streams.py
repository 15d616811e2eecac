"""A real server on loopback, and a real capture process round a scripted camera."""

import socket
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from evtrack.ingest.live.server import StreamServer
from evtrack.ingest.opening import open_recording
from support.data import PATIENCE_S

SCRIPTED_CAPTURE = (sys.executable, "-P", str(Path(__file__).with_name("scripted_capture.py")))
EVTRACK = (sys.executable, "-P", "-m", "evtrack")


@contextmanager
def udp_receiver():
    """Its HOST:PORT, and a function that waits for its next datagram."""
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
        receiver.settimeout(PATIENCE_S)
        yield f"127.0.0.1:{receiver.getsockname()[1]}", lambda: receiver.recv(2**16)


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
