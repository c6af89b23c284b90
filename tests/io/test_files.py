import gzip
import json
import os
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from surescore import InputError, SurescoreWarning, Task
from surescore._base.files import _json_stream, _limits, read_table, read_text
from surescore.cli import main


def test_a_small_archive_cannot_unpack_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(_limits, "MAX_BYTES", 10_000)
    (tmp_path / "f").write_bytes(gzip.compress(b"a" * 100_000))
    with pytest.raises(InputError, match="limit of 10,000 bytes"):
        read_text(tmp_path / "f")


@pytest.mark.parametrize("depth", [40, 100_000])
def test_deep_nesting_is_refused(tmp_path, depth):
    (tmp_path / "f").write_text('{"a": 1}\n{"a": ' + "[" * depth + "]" * depth + "}\n")
    with pytest.raises(InputError, match="nested deeper"):
        read_table(tmp_path / "f")


def test_json_values_keep_their_meaning(tmp_path):
    rows = [{"id": "2024-01-01", "big": 2**70, "choices": [1, "two"]}] * 2
    (tmp_path / "f").write_text("\n".join(map(json.dumps, rows)))
    row = read_table(tmp_path / "f").table.to_pylist()[1]
    assert row == {"id": "2024-01-01", "big": str(2**70), "choices": ["1", "two"]}


def test_lines_are_counted_across_cells_that_span_them(tmp_path):
    (tmp_path / "f").write_text('a,b\n"x\ny",1\n\nz,2\n')
    assert read_table(tmp_path / "f").where(1).endswith("line 5")


@pytest.mark.parametrize("name", ["café", "año señor", "£5 €3", "7B±1", "“référé”"])
def test_excels_western_text_is_read_with_a_warning(tmp_path, name):
    (tmp_path / "f").write_bytes(f"a\r\n{name}".encode("cp1252"))
    with pytest.warns(SurescoreWarning, match="line 2: .* read as Windows-1252"):
        assert read_text(tmp_path / "f") == f"a\n{name}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_is_read_as_it_is(tmp_path, encoding):
    (tmp_path / "f").write_bytes("a,7B±1,£5,モデル①".encode(encoding))
    assert read_text(tmp_path / "f") == "a,7B±1,£5,モデル①"


@pytest.mark.parametrize(("name", "encoding"), [("Модель", "cp1251"), ("モデル①", "cp932")])
def test_other_code_pages_are_refused(tmp_path, name, encoding):
    (tmp_path / "f").write_bytes(f"a\n{name}".encode(encoding))
    with pytest.raises(InputError, match=r"line 2: .* Save it as UTF-8"):
        read_text(tmp_path / "f")


@pytest.mark.parametrize("name", ["café", "Модель", "言語モデル", "通义千问"])
@pytest.mark.parametrize("damage", [b"\xff", b"\xd0", "déjà".encode("cp1252")])
def test_damaged_utf8_is_not_taken_for_a_code_page(tmp_path, name, damage):
    (tmp_path / "f").write_bytes(f"{name}\n".encode() + damage)
    with pytest.raises(InputError, match="line 2: the text is not valid utf-8"):
        read_text(tmp_path / "f")


@pytest.mark.parametrize("end", ["\r", "\r\n", "\r\r\n"])
def test_blank_lines_survive_any_line_end(tmp_path, end):
    (tmp_path / "f").write_bytes("a\n\nb\n\n\nc".replace("\n", end).encode())
    assert read_text(tmp_path / "f") == "a\n\nb\n\n\nc"


@pytest.mark.parametrize(("header", "expected"), [("a,b", " word"), ("a, b", "word")])
@pytest.mark.parametrize(
    ("row", "cell"),
    [("x,y", "y"), ('x,"y\nz"', "y\nz"), ('x, "y, z"', "y, z"), ('x,"y, ""z"""', 'y, "z"')],
)
def test_a_leading_space_does_not_depend_on_other_rows(tmp_path, header, expected, row, cell):
    (tmp_path / "f").write_text(f"{header}\nthe, word\n{row}\n")
    assert read_table(tmp_path / "f").table["b"].to_pylist() == [expected, cell]


def test_parquet_text_must_be_utf8(tmp_path):
    pq.write_table(pa.table({"model": pa.array([b"\xff"]).view(pa.string())}), tmp_path / "f")
    with pytest.raises(InputError, match="Parquet data is damaged"):
        read_table(tmp_path / "f")


@pytest.mark.parametrize(
    "cell", ["x" * 1000, {"texts": ["x" * 500] * 2}, [0.0] * 125], ids=["text", "nested", "list"]
)
def test_a_small_parquet_file_cannot_expand_past_the_limit(tmp_path, monkeypatch, cell):
    monkeypatch.setattr(_limits, "MAX_EXPANDED_BYTES", 100_000)
    table = pa.table({"cell": [cell] * 101})
    pq.write_table(table[:90], tmp_path / "f", row_group_size=50)
    assert read_table(tmp_path / "f").table == table[:90]
    pq.write_table(table, tmp_path / "f", row_group_size=50)
    with pytest.raises(InputError, match="limit of 100,000 bytes of memory"):
        read_table(tmp_path / "f")
    monkeypatch.setattr(_json_stream, "PIECE_BYTES", 100)
    with pytest.raises(InputError, match="limit of 100,000 bytes of memory"):
        Task(tmp_path / "f")


RECORD = '{"question": 1.50, "choices": [2.50, 1e3, 2], "answer": 0}'


@pytest.mark.parametrize("form", ["R", "[R]", "[R, R]", "R\nR", '{"version": 1, "data": [R, R]}'])
@pytest.mark.parametrize("is_pipe", [False, True])
def test_a_tasks_numbers_keep_their_written_form(tmp_path, form, is_pipe):
    path, text = tmp_path / "task.json", form.replace("R", RECORD)
    if is_pipe:
        os.mkfifo(path)
        threading.Thread(target=path.write_text, args=[text], daemon=True).start()
    else:
        path.write_text(text)
    item = next(Task(path)._loaded.items())
    assert (item.values["question"], item.targets) == ("1.50", ("2.50", "1e3", "2"))


def test_a_date_that_python_cannot_hold(tmp_path):
    times = pa.array([2**62], pa.timestamp("us"))
    pq.write_table(pa.table({"text": ["a"], "time": times}), tmp_path / "f")
    with pytest.raises(InputError, match="a cell cannot be read"):
        Task(tmp_path / "f")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("-,nats", "line 2: this row has no numbers. If it gives units"),
        ("(billions),", "line 2: this row has no numbers"),
        (",4", "line 2: x is missing"),
    ],
)
def test_a_row_of_units_or_a_gap_in_a_scaling_table(tmp_path, capsys, row, message):
    (tmp_path / "f").write_text(f"x,y\n{row}\n1,3\n2,2\n4,1.5\n8,1.2\n")
    assert main(["scaling", str(tmp_path / "f")]) == 2
    assert message in capsys.readouterr().err
