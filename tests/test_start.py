import subprocess
import sys
import tomllib

from support.data import REPOSITORY

# Presses Ctrl-C at the moment that the command first asks for Typer.
SCRIPT = """
import pkgutil, signal, sys
class Impatient:
    def find_spec(name, *_):
        if name == "typer":
            signal.raise_signal(signal.SIGINT)
sys.meta_path.insert(0, Impatient)
pkgutil.resolve_name(sys.argv.pop())()
"""


def test_ctrl_c_while_the_command_is_importing_is_quiet():
    entry = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["scripts"]["evtrack"]
    done = subprocess.run([sys.executable, "-P", "-c", SCRIPT, "doctor", entry], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, b"", b"")
