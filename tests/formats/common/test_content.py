"""A large file's weights are read when needed, and what happens to the file changes no result."""

import copy
import errno
import gc
import os
import pickle
import shutil
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import onnx
import pytest

import armpy
from armpy.formats.common import content, leases, private_copy, stable_file
from armpy.formats.model import Request
from armpy.formats.reading import read_model
from armpy.formats.saved import convert
from support.onnx_models import parsed_model

OPEN_FILES = Path("/proc/self/fd")
ROWS = 3000
TABLE = np.arange(ROWS * 100, dtype=np.float32).reshape(ROWS, 100)
PICKS = np.int32([ROWS - 1, 7])


@pytest.fixture(autouse=True)
def small_files_count_as_large(monkeypatch):
    monkeypatch.setattr(content, "LARGE_FILE_BYTES", 1 << 16)


def lookup(body="y = Gather(table, i)", **tensors):
    model = parsed_model(f"(int32[n] i) => (float[n, 100] y) {{ {body} }}", 21)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in tensors.items())
    return model


def write(kind, folder):
    """Returns the model's path, and that of the file with the table."""
    path, model = folder / "model", lookup(table=TABLE)
    if kind == "external":
        onnx.save(model, path, save_as_external_data=True, location="data")
    elif kind == "armpy":
        convert(model.SerializeToString(), path)
    elif kind == "tflite":
        from support.tflite_builder import Data, single_operator

        builder = single_operator("GATHER", Data(TABLE, constant=True), PICKS, dtype="float32")
        builder.graph.tensors[1].shapeSignature = [-1]
        path.write_bytes(builder.finish())
    else:
        path.write_bytes(model.SerializeToString())
    return path, folder / "data" if kind == "external" else path


@pytest.fixture(params=["onnx", "external", "tflite", "armpy"])
def files(request, tmp_path):
    return write(request.param, tmp_path)


@pytest.fixture(params=["leased", "copied"])
def either_way(request, monkeypatch):
    if request.param == "copied":
        monkeypatch.setattr(leases, "_LOCAL_FILE_SYSTEMS", "none")


@pytest.fixture
def table_file(tmp_path):
    """A file that can have a lease."""
    (path := tmp_path / "table").write_bytes(TABLE.tobytes())
    if stable_file.StableFile(path)._copy is not None:
        pytest.skip("the file system has no leases")
    return path


@pytest.fixture
def copies(monkeypatch):
    made = []

    def counted(original):
        made.append(original)
        return private_copy.private_copy(original)

    monkeypatch.setattr(stable_file, "private_copy", counted)
    return made


def copied(path):
    with path.open("rb") as original:
        return os.fdopen(private_copy.private_copy(original.fileno()), "rb")


def assert_runs(session, expected=TABLE):
    [result] = session.run(PICKS).values()
    np.testing.assert_equal(result, expected[PICKS])


def test_a_parsed_model_holds_no_weights(files):
    read_model(files[0])  # which imports the parser
    tracemalloc.start()
    model = read_model(files[0])
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert model.inputs and held < TABLE.nbytes / 4


@pytest.mark.parametrize("how", ["deleted", "truncated", "edited"])
def test_a_session_that_has_not_run_outlives_its_files(files, how, either_way, tmp_path):
    session, weights = armpy.load(files[0], "CpuRef"), files[1]
    if how == "deleted":
        weights.unlink()
    else:
        data, row = weights.read_bytes(), TABLE[7, :2].tobytes()
        assert row in data
        weights.write_bytes(data[:1000] if how == "truncated" else data.replace(row, bytes(8)))
    assert_runs(pickle.loads(pickle.dumps(session)))
    assert_runs(copy.deepcopy(session))
    assert_runs(session)
    session.save(tmp_path / "saved")
    assert_runs(armpy.load(tmp_path / "saved", "CpuRef"))


def test_a_pickled_model_needs_no_file(files):
    pickled = pickle.dumps(read_model(files[0]))
    files[1].write_bytes(b"")
    assert_runs(armpy.Session(pickle.loads(pickled), [armpy.get_backend("CpuRef")]))


def test_the_copy_has_no_name_and_goes_to_a_folder_that_works(tmp_path, monkeypatch):
    (copies := tmp_path / "copies").mkdir()
    monkeypatch.setattr(private_copy, "_folders", lambda: [tmp_path / "absent", copies])
    (path := tmp_path / "table").write_bytes(TABLE.tobytes())
    with copied(path) as copy:
        assert os.pread(copy.fileno(), 2 * TABLE.nbytes, 0) == TABLE.tobytes()
        assert not list(copies.iterdir())


def test_a_copy_that_the_system_gives_up_is_finished(tmp_path, monkeypatch):
    def copy_once(source, target, count, start, _):
        if start:
            raise OSError(errno.EXDEV, "another file system")
        return os.pwrite(target, os.pread(source, 1000, 0), 0)

    monkeypatch.setattr(os, "copy_file_range", copy_once, raising=False)
    (path := tmp_path / "table").write_bytes(TABLE.tobytes())
    with copied(path) as copy:
        assert os.pread(copy.fileno(), 2 * TABLE.nbytes, 0) == TABLE.tobytes()


def test_without_room_for_a_copy_the_file_is_kept_in_memory(files, either_way, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=TABLE.nbytes))
    session = armpy.load(files[0], "CpuRef")
    files[1].write_bytes(b"")
    assert_runs(session)


def test_a_file_is_copied_only_when_another_process_writes_to_it(table_file, copies):
    held = content.Content.at(table_file)
    assert held.peek(0, held.size) == TABLE.tobytes()
    os.utime(table_file, (0, 0))
    assert not copies
    subprocess.run(["sh", "-c", 'echo new > "$0"', table_file], check=True, timeout=30)
    assert table_file.read_bytes() == b"new\n"
    assert held.peek(0, held.size) == TABLE.tobytes() and len(copies) == 1


def test_a_file_that_a_writer_has_open_is_copied_at_once(table_file):
    with table_file.open("r+b", buffering=0) as writer:
        held = content.Content.at(table_file)
        writer.write(b"changed!")
    assert held.peek(0, held.size) == TABLE.tobytes()


def test_a_mapped_file_is_not_cut_before_its_parser_is_done(table_file):
    held = content.Content.at(table_file)
    cutter = threading.Thread(target=os.truncate, args=(table_file, 0))
    with held.whole() as mapping:
        cutter.start()
        while held._file._lease.is_undisturbed:
            cutter.join(0.001)
        assert held.peek(0, held.size) == TABLE.tobytes()
        cutter.join(0.05)
        assert table_file.stat().st_size == TABLE.nbytes and mapping[:] == TABLE.tobytes()
    cutter.join()
    assert held.peek(0, held.size) == TABLE.tobytes() and not table_file.stat().st_size


def test_a_change_after_the_lease_ran_out_is_an_error(table_file):
    held = content.Content.at(table_file)
    held._file._lease.release()  # as Linux does to a process that is suspended for long
    table_file.write_bytes(TABLE[::2].tobytes())
    with pytest.raises(armpy.ModelError, match="has changed since it was opened"):
        held.read(0, 100)


def test_a_forked_child_neither_holds_nor_ends_the_lease(table_file):
    program = """if True:
        import os, sys
        from pathlib import Path
        from armpy.formats.common.stable_file import StableFile
        file, data = StableFile(Path(sys.argv[1])), bytearray(8)
        if not os.fork():
            file.read_into(data, 0)
            print(data.hex())
            sys.exit()
        os.wait()
        os.truncate(sys.argv[1], 0)
        file.read_into(data, 0)
        print(data.hex())
    """
    output = subprocess.check_output([sys.executable, "-c", program, table_file], timeout=30)
    assert output.split() == [b"000000000000803f"] * 2


def test_a_file_of_another_kind_is_refused_before_it_is_copied(tmp_path, monkeypatch):
    monkeypatch.delattr(stable_file, "StableFile")
    (path := tmp_path / "model").write_bytes(b"GGUF" + TABLE.tobytes())
    with pytest.raises(armpy.ModelError, match="this is a GGUF file"):
        read_model(path)


@pytest.mark.skipif(not OPEN_FILES.is_dir(), reason="it counts Linux's open files")
def test_a_closed_session_closes_its_file(files, table_file):
    gc.collect()
    before = len(list(OPEN_FILES.iterdir()))
    session = armpy.load(files[0], "CpuRef")
    assert len(list(OPEN_FILES.iterdir())) == before + 1
    session.run(PICKS)
    session.close()
    assert len(list(OPEN_FILES.iterdir())) == before


def test_equal_tensors_are_one_constant_and_nearly_equal_ones_are_not(tmp_path):
    other = TABLE.copy()
    other[-1, -1] = 0
    body = "p = Gather(a, i) q = Gather(b, i) r = Gather(c, i) y = Sum(p, q, r)"
    model = lookup(body, a=TABLE, b=TABLE, c=other)
    model.graph.initializer.append(model.graph.initializer[0])  # as some exporters do
    onnx.save(model, path := tmp_path / "model")
    network = read_model(path).trace(Request({"i": (2,)}))
    a, b, c = (layer.inputs[0].constant.key for layer in network.layers[:3])
    assert a == b != c
    model = pickle.loads(pickle.dumps(read_model(path)))
    assert_runs(armpy.Session(model, [armpy.get_backend("CpuRef")]), TABLE * 2 + other)


def test_packed_tensors_in_nodes_and_branches(tmp_path):
    values = (TABLE % 15 - 7).astype(ml_dtypes.int4)
    branch = "b () => (float[a, b] real) { q = Constant<value=int8{0}>() real = Cast<to=1>(q) }"
    model = lookup(
        f"yes = Constant<value=bool{{1}}>() t = If(yes)<then_branch={branch}, else_branch={branch}>"
        "y = Gather(t, i)"
    )
    for each in model.graph.node[1].attribute:
        each.g.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(values))
    onnx.save(model, path := tmp_path / "model")
    assert_runs(armpy.load(path, "CpuRef"), TABLE % 15 - 7)


def test_damage_in_a_large_onnx_file_is_named():
    model = lookup(table=TABLE)
    with pytest.raises(armpy.ModelError, match="damaged or cut short"):
        armpy.load(model.SerializeToString()[:-1000], "CpuRef")
    model.graph.initializer[0].dims[0] += 1
    with pytest.raises(armpy.ModelError, match="its data does not fit"):
        armpy.load(model.SerializeToString(), "CpuRef")
