"""The comment lines that open AEDAT 2.0 and Prophesee RAW files."""

import re
from typing import BinaryIO

MAX_HEADER_BYTES = 16 * 2**20
CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def is_text(head: bytes) -> bool:
    return not CONTROL_BYTES.search(head)


def read_header(file: BinaryIO, pattern: bytes, last_line: bytes) -> list[str]:
    """The lines that match `pattern`, up to `last_line` if it occurs. Leaves `file` at the first byte of data.

    A first record may begin with the comment mark by chance; the control bytes that follow give it away.
    """
    lines: list[str] = []
    while (start := file.tell()) < MAX_HEADER_BYTES:
        line = file.readline(MAX_HEADER_BYTES)
        if not re.match(pattern, line) or CONTROL_BYTES.search(line):
            file.seek(start)
            return lines
        lines.append(line.decode("latin-1").strip())
        if line.strip() == last_line:
            return lines
    raise OSError(f"its header is longer than the limit of {MAX_HEADER_BYTES // 2**20} MiB")
