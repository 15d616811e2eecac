"""The names of live sources: `camera`, `camera:SERIAL` and `tcp://HOST:PORT`."""

from urllib.parse import urlsplit

from evtrack.errors import SettingsError


def is_live(source: object) -> bool:
    """Only text can name one; a file called `camera` is `./camera`, or a Path."""
    return isinstance(source, str) and (source.lower() == "camera" or source.lower().startswith(("camera:", "tcp://")))


def host_and_port(address: str) -> tuple[str, int]:
    """Of HOST:PORT, with or without a scheme."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname and parts.port:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise SettingsError(f"{address!r} is not an address; give a host and a port, such as 127.0.0.1:7777.")
