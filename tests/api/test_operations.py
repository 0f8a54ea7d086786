import pytest

from sketchseek import Answer, Duplicates, Filter
from sketchseek.api import operations
from sketchseek.api.backend import Operation
from sketchseek.api.requests import SearchRequest, UploadedFile
from sketchseek.catalog.records import FileRecord
from sketchseek.core.serialization import encode_json

RECORD = FileRecord("id", b"/models/caf\xe9.stl", "hash")
SKETCH = UploadedFile("caf\udce9.png", b"\x00\xff")
ROLES_BY_OPERATION = [
    (operations.Search(SearchRequest(sketch=SKETCH, limit=None)), "query"),
    (operations.Search(SearchRequest(parts="leg", method="semantic")), "semantic"),
    (operations.Search(SearchRequest(text="a", filter=Filter(under="furniture"))), "semantic"),
    (operations.ListModels(Filter(format="stl"), 0, None), "query"),
    (operations.ListModels(Filter(under="furniture"), 0, 5), "semantic"),
    (operations.GetModelDetails(RECORD), "query"),
    (operations.BuildPreview(RECORD, "z"), "query"),
    (operations.ComputeExampleFeatures(2), "query"),
    (operations.WarmUp(), "query"),
    (operations.FindDuplicates(), "ranking"),
    (operations.SegmentSketch(SKETCH, None), "semantic"),
    (operations.GetBranch("", 1), "semantic"),
    (operations.GetPlacement(RECORD), "semantic"),
    (operations.ResolveSenseKeys(["chair"]), "semantic"),
]


@pytest.mark.parametrize(("operation", "worker_role"), ROLES_BY_OPERATION)
def test_operation_round_trips_through_json_and_names_its_worker(operation, worker_role):
    assert operations.decode_operation(encode_json(operation)) == operation
    assert operation.worker_role == worker_role


def test_every_operation_has_a_round_trip_case():
    assert {type(operation) for operation, _ in ROLES_BY_OPERATION} == set(Operation.__subclasses__())


def test_result_type_is_the_type_argument():
    assert operations.Search(SearchRequest()).result_type is Answer
    assert operations.FindDuplicates().result_type == list[Duplicates]
