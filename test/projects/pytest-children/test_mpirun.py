import subprocess
import sys

import pytest

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
# Each line is one write, since mpirun mixes the parts of lines.
SCRIPT = r"""
import os
rank = os.environb[b"OMPI_COMM_WORLD_RANK"]
os.write(1, b"out of %s\n" % rank)
os.write(2, b"err of %s\n" % rank)
"""
RANK = [sys.executable, "-c", SCRIPT]


def test_prints():
    subprocess.run([*MPIRUN, *RANK], check=True)


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_captures(stream):
    ended = subprocess.run([*MPIRUN, *RANK], check=True, text=True, **{stream: subprocess.PIPE})
    assert f"{stream[3:]} of 1" in getattr(ended, stream)


def test_saves(tmp_path):
    subprocess.run([*MPIRUN, "--output-filename", tmp_path / "log", *RANK], check=True)
    saved = "".join(path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    assert "out of 1" in saved


def test_redirects(tmp_path):
    shell = ["sh", "-c", 'exec "$@" 2>>"$0"', tmp_path / "log"]
    subprocess.run([*MPIRUN, *shell, *RANK], check=True)
    assert "err of 1" in (tmp_path / "log").read_text()
