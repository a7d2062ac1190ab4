import io
import zipfile

import numpy as np
import pytest

from streamfesn.errors import StoreError
from streamfesn.state import archive


@pytest.mark.parametrize("align", [False, True])
def test_records_come_back_as_the_very_type_that_kernels_were_compiled_for(tmp_path, align):
    records = np.ones(3, np.dtype([("flag", np.bool_), ("sums", np.float64, (2, 3))], align=align))
    archive.save(tmp_path / "state", {"tree": [{"records": records}, np.int64(7), None]})
    (loaded, seven, nothing) = archive.load(tmp_path / "state")["tree"]
    assert (loaded["records"] == records).all()
    assert (loaded["records"].dtype.isalignedstruct, seven, nothing) == (align, 7, None)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    archive.save(tmp_path / "state", {"n": 1})
    with pytest.raises(TypeError):
        archive.save(tmp_path / "state", {"objects": np.array([object()])})
    assert [archive.load(path) for path in tmp_path.iterdir()] == [{"n": 1}]


def test_another_kind_of_file_is_refused(tmp_path):
    (tmp_path / "state").write_text("cell,ts,value")
    with pytest.raises(StoreError, match="no streamfesn state"):
        archive.load(tmp_path / "state")


def test_arrays_of_any_layout_come_back_and_numpy_reads_them_too(tmp_path):
    table = np.arange(200_000.0).reshape(400, 500)
    records = np.ones(3, np.dtype([("a", "u1"), ("b", "f8", (2,))], align=True))
    arrays = [table, table.T, table[::2, 1], np.zeros((0, 3)), np.array(7), records]
    archive.save(tmp_path / "state.zip", {"arrays": arrays})
    loaded = archive.load(tmp_path / "state.zip")["arrays"]
    with np.load(tmp_path / "state.zip") as by_numpy:
        for number, array in enumerate(arrays):
            assert np.array_equal(loaded[number], array) and loaded[number].dtype == array.dtype
            assert np.array_equal(by_numpy[str(number)], array)


@pytest.mark.parametrize(("array", "kept"), [(np.array([None]), None), (np.ones(9), -8)])
def test_an_array_of_objects_or_a_short_one_is_refused(tmp_path, array, kept):
    archive.save(tmp_path / "sound.zip", {"array": np.ones(1)})
    np.save(member := io.BytesIO(), array)
    with zipfile.ZipFile(tmp_path / "sound.zip") as sound, zipfile.ZipFile(tmp_path / "bad.zip", "w") as bad:
        bad.writestr("tree.msgpack", sound.read("tree.msgpack"))
        bad.writestr("0.npy", member.getvalue()[:kept])
    with pytest.raises(StoreError, match="is damaged"):
        archive.load(tmp_path / "bad.zip")


def test_whatever_byte_is_damaged_a_file_that_verifies_can_be_loaded(tmp_path):
    archive.save(path := tmp_path / "state.zip", {"a": np.arange(3), "b": np.ones(2)})
    sound = path.read_bytes()
    for at, byte in enumerate(sound):
        path.write_bytes(sound[:at] + bytes([byte ^ 0x80]) + sound[at + 1 :])
        try:
            archive.verify(path)
        except StoreError:
            continue
        assert archive.load(path)["b"].tolist() == [1, 1]
