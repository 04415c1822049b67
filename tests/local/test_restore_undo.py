"""A restore that fails leaves the last undo file as it was."""

import zipfile
from contextlib import closing

import pytest
from typer.testing import CliRunner

from stream_rec.cli.main import app
from stream_rec.errors import Unavailable
from stream_rec.local.stack import open_stack
from stream_rec.settings import Settings
from stream_rec.store.admin import backup_file, restore
from stream_rec.store.admin.backup import back_up
from stream_rec.store.admin.backup_file import BackupRecord
from stream_rec.store.connection import Store


@pytest.fixture(scope="module")
def running_stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    with open_stack(Settings(data_dir=folder), "learn") as settings, closing(Store(settings)) as store:
        back_up(store, folder / "good")
        yield folder


@pytest.fixture
def folder(running_stack):
    for old in running_stack.glob("before-restore*"):
        old.unlink()
    (running_stack / "before-restore.backup").write_text("the last undo")
    return running_stack


def run_restore(file, folder):
    result = CliRunner().invoke(app, ["restore", str(file), "--data-dir", str(folder)])
    assert result.exit_code != 0
    assert (folder / "before-restore.backup").read_bytes() == b"the last undo"
    return result, list(folder.glob("before-restore.*.backup"))


@pytest.mark.parametrize(("name", "cause"), [("typo", "No such file"), ("cut", "damaged"), ("later", "format 99")])
def test_a_refused_file(folder, tmp_path, name, cause):
    (tmp_path / "cut").write_bytes((folder / "good").read_bytes()[:-50])
    with backup_file.writing(tmp_path / "later") as write:
        write(BackupRecord("manifest", "string", [], [b'{"format": 99}']))
    result, left = run_restore(tmp_path / name, folder)
    assert (cause in str(result.exception), left) == (True, [])


@pytest.mark.parametrize("ending", [KeyboardInterrupt, Unavailable])
def test_a_restore_that_is_cut_short_after_its_swap_keeps_both_earlier_states(folder, monkeypatch, ending):
    def cut_short(*arguments, whole=restore.restore):
        whole(*arguments)
        raise ending

    monkeypatch.setattr(restore, "restore", cut_short)
    result, (saved,) = run_restore(folder / "good", folder)
    assert (str(saved) in result.stderr, zipfile.is_zipfile(saved)) == (True, True)
