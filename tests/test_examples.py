import doctest
import importlib
import re
import subprocess
import sys

import pytest

from support.data import REPOSITORY


@pytest.mark.parametrize("name", ["quantities", "ingest.columns", "cli.display"])
def test_docstring_examples(name):
    outcome = doctest.testmod(importlib.import_module(f"evtrack.{name}"))
    assert outcome.attempted and not outcome.failed


def test_the_python_manual_runs():
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / "python.md").read_text(), re.DOTALL)
    assert blocks
    scope = {}
    for block in blocks:
        exec(block, scope)


@pytest.mark.parametrize(("code", "absent"), [("run(['--help'])", "numpy"), ("run(['info', str(DEMO)])", "numba")])
def test_quick_commands_load_nothing_heavy(code, absent):
    script = (
        f"import sys; from evtrack.cli import run; from evtrack.recordings import DEMO; {code}; print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-P", "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "typer" in loaded
    assert not {"torch", "PySide6", "dv_processing", absent} & set(loaded)
