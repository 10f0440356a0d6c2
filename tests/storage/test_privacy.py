"""Other users of the machine cannot read the state folder."""

import os
import shutil

import pytest

from tests.support.judging import DATA
from tests.support.stores import Place


@pytest.fixture(autouse=True)
def generous_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def open_to_others(folder):
    """The names that others have a right to, in the middle of a write."""
    with Place(folder).open().write() as tx:
        tx.baselines.add({("shop", "agent"): {300: 1.0}})
        return {path.name for path in (folder, *folder.iterdir()) if path.stat().st_mode & 0o077}


def test_a_new_state_folder_and_its_files_are_private(tmp_path):
    assert open_to_others(tmp_path / "new" / "state") == set()


def test_the_folder_of_an_earlier_release_becomes_private(tmp_path):
    folder = tmp_path / "state"
    folder.mkdir()
    for name in ("baselines.json", "journal.sqlite3"):
        shutil.copyfile(DATA / "formats" / "v1" / name, folder / name)
    assert open_to_others(folder) == set()


def test_in_a_folder_with_other_files_only_ours_become_private(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "notes.txt").touch()
    assert open_to_others(folder) == {"project", "notes.txt"}
