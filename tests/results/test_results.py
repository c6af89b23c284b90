import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from surescore import InputError, Metric, Results, read

BITS = {"bpb": Metric(higher_is_better=False, aggregate="ratio")}
ROWS = {"model": ["a", "a"], "item": ["007", "8"], "score": [3.0, None], "weight": [2, 5]}


def test_metrics_and_provenance_survive(tmp_path):
    results = Results.concat(Results(ROWS, metrics=BITS, provenance={"n": n}) for n in (1, 2))
    results.write(tmp_path / "r")
    for source in (tmp_path / "r", results.to_pandas(), results.to_arrow()):
        copy = read(source)
        assert (copy.metrics, copy.provenance) == (BITS, [{"n": 1}, {"n": 2}])
        assert copy.to_arrow().to_pydict() == results.to_arrow().to_pydict()


@pytest.mark.parametrize(("name", "transform"), [("ter", None), ("perplexity", "exp")])
def test_a_metric_with_two_definitions_says_what_to_do(name, transform):
    stored = Results(ROWS, metrics={name: Metric()})
    ratio = Metric(higher_is_better=False, aggregate="ratio", transform=transform)
    with pytest.raises(InputError, match=f"'{name}' has two .* read the harness's own files again"):
        Results.concat([stored, Results(ROWS, metrics={name: ratio})])


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "r").write_text("old")
    with pytest.raises(InputError):
        Results(ROWS | {"extra": [{}, {}]}).write(tmp_path / "r")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_newer_format_is_refused(tmp_path):
    pq.write_table(pa.table(ROWS, metadata={"surescore": '{"format_version": 3}'}), tmp_path / "r")
    with pytest.raises(InputError, match="version 3"):
        read(tmp_path / "r")


@pytest.mark.parametrize(
    "change", [{"weight": [-1, 1]}, {"weight": [None, 1]}, {"item": [1, None]}]
)
def test_bad_rows_are_named(change):
    with pytest.raises(InputError, match=r"row \d"):
        Results(ROWS | change, metrics=BITS)


def test_secrets_leave_names_and_provenance_and_all_else_stays():
    key = "hf_" + "madeup0123456789" * 2
    plain = {"eos_token": "</s>", "prompt": "Bearer of news, key=a", "max_token": 5}
    names = [f"agent (api_key=madeup-key, depth=1) {key}", "sk-learn-forest-100", "m (token=5)"]
    results = Results(
        {"model": names, "item": [1] * 3, "score": [1] * 3},
        provenance={"model": {"token": "madeup", "also": key}} | plain,
    )
    assert results.provenance == [{"model": {}} | plain]
    assert results.to_arrow()["model"].to_pylist() == [
        "agent (api_key=***, depth=1) ***",
        *names[1:],
    ]
