import os

import pytest

from vdp_control import InputError
from vdp_control.files import bundled, write_atomically


def test_an_interrupted_write_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    path = tmp_path / "new" / "model.onnx"
    write_atomically(path, "earlier")

    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_atomically(path, "later")
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [("run.mcap", "never overwritten"), ("run.mcap/x", "not a writable folder"), (".", "regular")],
)
def test_what_must_not_be_written_is_refused(tmp_path, name, reason):
    (tmp_path / "run.mcap").write_text("a bag")
    with pytest.raises(InputError, match=reason):
        write_atomically(tmp_path / name, "text")
    assert (tmp_path / "run.mcap").read_text() == "a bag"


def test_bundled_files_are_found():
    assert bundled("config", "problems", "van_der_pol.yaml").is_file()
