import os

import pytest

from vdp_control import InputError
from vdp_control.reading.files import bundled, check_distinct, write_atomically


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


@pytest.mark.parametrize("name", ["plant.txt", "./plant.txt", "new/../plant.txt", "soft", "hard"])
def test_an_input_is_not_an_output_by_any_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plant.txt").write_text("a problem")
    (tmp_path / "soft").symlink_to("plant.txt")
    os.link("plant.txt", "hard")
    with pytest.raises(InputError, match="would replace the input"):
        check_distinct(name, [None, "", "van_der_pol", tmp_path / "plant.txt"])
    check_distinct("other.txt", [None, "", "other.txt", "x" * 5000, "\0", name, tmp_path])


@pytest.mark.parametrize("name", ["bag/metadata.yaml", "bag/new/model.onnx", "soft/a", "hard"])
def test_nothing_is_written_into_an_input_bag(tmp_path, name):
    (tmp_path / "bag").mkdir()
    (tmp_path / "bag" / "bag_0.mcap").write_text("a bag")
    (tmp_path / "soft").symlink_to("bag")
    (tmp_path / "hard").hardlink_to(tmp_path / "bag" / "bag_0.mcap")
    with pytest.raises(InputError, match="inside the input bag"):
        check_distinct(tmp_path / name, [tmp_path / "bag"])
    check_distinct(tmp_path / "bag.onnx", [tmp_path / "bag"])
