"""Where compiled code is kept when neither the installation nor the home folder can hold it."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the folders are those of Linux")

MODULE = """
from leopt.runtime.jit import entry

@entry
def double(x):
    return 2 * x

print(double(2), sum(double.stats.cache_hits.values()))
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "leopt_double.py").write_text(MODULE)
    (tmp_path / "__pycache__").touch()  # a file in a folder's place stops even root
    kept = {
        name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    }
    environment = kept | {"HOME": str(tmp_path / "__pycache__"), "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", "import leopt_double"]
    return lambda: subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
    )


def test_a_private_temporary_folder_keeps_the_kernel(run):
    first, second = run(), run()
    assert (first.stdout, second.stdout) == ("4 0\n", "4 1\n")
    assert "This happens once" in first.stderr
    assert not second.stderr


def test_a_folder_that_others_can_write_is_not_used(run, tmp_path):
    folder = tmp_path / f"leopt-cache-{os.geteuid()}"
    folder.mkdir()
    folder.chmod(0o777)
    done = run()
    assert done.stdout == "4 0\n"
    assert "set NUMBA_CACHE_DIR" in done.stderr
    assert not list(folder.iterdir())
