"""A write that is killed leaves the old file, and no other."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from leopt.core import files
from leopt.formats.output import write_text

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")

KILLED = """
import os, signal, sys
from pathlib import Path
from leopt.core import files
from leopt.formats import output

def kill(*_):
    os.kill(os.getpid(), signal.SIGKILL)

def pieces():
    yield from ["new\\n"] * 50_000
    if moment != "rename":
        kill()

moment = sys.argv[1]
if moment == "named":
    files._nameless = lambda folder: None
Path.replace = kill
output.write_texts({Path("a.cor"): ["new"], Path("a.sto"): pieces()})
"""


def killed(folder, moment):
    (folder / "a.cor").write_text("old")
    assert subprocess.run([sys.executable, "-c", KILLED, moment], cwd=folder).returncode == -signal.SIGKILL
    assert (folder / "a.cor").read_text() == "old"


def test_nothing_is_left(tmp_path):
    killed(tmp_path, "write")
    assert os.listdir(tmp_path) == ["a.cor"]


@pytest.mark.parametrize("moment", ["named", "rename"])
def test_a_draft_that_needed_a_name_goes_with_the_next_write(tmp_path, moment):
    killed(tmp_path, moment)
    assert len(os.listdir(tmp_path)) > 1
    write_text(tmp_path / "b.txt", "")
    assert sorted(os.listdir(tmp_path)) == ["a.cor", "b.txt"]


def test_a_draft_in_use_is_left_alone_and_keeps_the_permissions(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_nameless", lambda folder: None)
    path = tmp_path / "a.txt"
    path.touch(0o640)
    with closing(files.Draft(path)) as draft:
        draft.file.write(b"slow")
        write_text(tmp_path / "b.txt", "quick")
        draft.finish()
        draft.publish()
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a.txt": "slow", "b.txt": "quick"}
    assert path.stat().st_mode & 0o777 == 0o640
