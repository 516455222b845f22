import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs
import pytest

import armpy
from armpy_opencl.tuning.tuning_file import Entry, Setup, TuningFile

MALI = Setup("Mali-G78", "r38", "portable", "gpu")
ENTRY = Entry({"algorithm": "direct"}, 3, True)


@pytest.fixture
def file(tmp_path):
    return TuningFile(tmp_path / "tuning.json", MALI)


def document(**changes):
    layers = {"a": {**attrs.asdict(ENTRY), **changes}}
    return json.dumps({"version": 1, "devices": [{"setup": attrs.asdict(MALI), "layers": layers}]})


def test_the_documented_form_is_read(file):
    file.path.write_text(document())
    assert file.read() == {"a": ENTRY}


@pytest.mark.parametrize("field", ["device", "driver", "target", "schedule"])
def test_setups_share_a_file_but_not_their_entries(file, field):
    other = TuningFile(file.path, attrs.evolve(MALI, **{field: "other"}))
    file.update({"a": ENTRY})
    assert other.read() == {}
    other.update({"b": ENTRY})
    file.update({"c": ENTRY})
    assert (list(file.read()), list(other.read())) == (["a", "c"], ["b"])


@pytest.mark.parametrize(
    ("field", "named", "warning"),
    [("driver", False, "another driver"), ("device", True, "nothing for"), ("device", False, "")],
)
def test_a_file_for_another_setup_warns_if_it_was_meant_for_this_one(
    file, caplog, field, named, warning
):
    file.update({"a": ENTRY})
    TuningFile(file.path, attrs.evolve(MALI, **{field: "other"}), named).read()
    assert warning in caplog.text if warning else not caplog.text


def test_only_a_named_file_is_missed(file, caplog):
    assert file.read() == {}
    assert not caplog.text
    assert attrs.evolve(file, named=True).read() == {}
    assert "does not exist" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\xff\x00",
        "[]",
        pytest.param("[" * 100_000, id="deep"),
        document()[:-9],
        document().replace('"version": 1', '"version": 2'),
        document().replace('"r38"', "[]"),
        document(tried=-1),
        document(tried="3"),
        document(choice="direct"),
        document(extra=1),
    ],
)
def test_an_unusable_file_is_ignored_and_kept(file, caplog, text):
    for number in (1, 2):
        file.path.write_text(text, "latin-1")
        assert file.read() == {}
        assert file.path.read_text("latin-1") == text
        file.update({"b": ENTRY})
        assert file.read() == {"b": ENTRY}
        assert Path(f"{file.path}.old{number}").read_text("latin-1") == text
    assert "ignoring the tuning file" in caplog.text


@pytest.mark.parametrize(
    "text", ["", "{", document()[:40], document()[:9] + "\0" * 300, '{"version": 2}']
)
def test_a_named_file_that_was_a_tuning_file_is_set_aside(file, text):
    file.path.write_text(text)
    attrs.evolve(file, named=True).update({"b": ENTRY})
    assert (file.read(), Path(f"{file.path}.old1").read_text()) == ({"b": ENTRY}, text)


@pytest.mark.parametrize(
    "text", ["\x08\x08:", "\0" * 64, "1\n2\n", "[]", '{"version": 1, "name": "package"}']
)
def test_a_named_file_of_another_kind_is_refused(file, text):
    file.path.write_text(text)
    with pytest.raises(armpy.BackendError, match="no tuning file"):
        attrs.evolve(file, named=True).update({"b": ENTRY})
    assert [each.read_text() for each in file.path.parent.iterdir()] == [text]


def test_tunings_at_once_lose_no_entry(file):
    names = [f"layer {number:02}" for number in range(24)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: file.update({name: ENTRY}), names))
    assert list(file.read()) == names


def test_the_file_stays_where_it_was_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = TuningFile(Path("t.json"), MALI)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    file.update({"a": ENTRY})
    assert (tmp_path / "t.json").exists()


def test_an_interrupted_write_leaves_the_earlier_file(file, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    file.update({"a": ENTRY})
    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        file.update({"b": ENTRY})
    assert file.read() == {"a": ENTRY}
    assert list(file.path.parent.iterdir()) == [file.path]


def test_a_folder_is_neither_read_nor_replaced(file):
    file.path.mkdir()
    assert file.read() == {}
    with pytest.raises(armpy.BackendError, match="not a plain file"):
        file.update({})
