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
    with pytest.raises(ValueError, match="pickle"):
        archive.save(tmp_path / "state", {"objects": np.array([object()])})
    assert [archive.load(path) for path in tmp_path.iterdir()] == [{"n": 1}]


def test_another_kind_of_file_is_refused(tmp_path):
    (tmp_path / "state").write_text("cell,ts,value")
    with pytest.raises(StoreError, match="no streamfesn state"):
        archive.load(tmp_path / "state")
