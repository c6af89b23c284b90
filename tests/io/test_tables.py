import bz2
import lzma
import pickle
import tarfile
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from surescore import Battles, InputError, SurescoreWarning, read
from surescore._base.files import _limits

LONG = "model,item,score\na,x,1\na,y,0.5\nb,x,0\nb,y,0.25\n"
SCORES = {("a", "x"): 1, ("a", "y"): 0.5, ("b", "x"): 0, ("b", "y"): 0.25}
WIDE = {"item": ["x", "y"], "a": [1.0, 0.5], "b": [0.0, 0.25]}


def scores(source, **options):
    rows = read(source, **options).to_arrow().to_pylist()
    assert len(rows) == len(SCORES)
    return {(row["model"], row["item"]): row["score"] for row in rows}


@pytest.fixture
def save(tmp_path):
    def save(content, name="f"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        "item,a,b\nx,1,0\ny,0.5,0.25\n",
        "Scores\n\nID;a;b\nx;TRUE;FALSE\n\ny;0,5;25%\n",
        "```csv\n" + LONG + "```\n",
        ",a,b\nx,1,0\ny,0.5,0.25\n",
        '{"a": {"x": 1, "y": 0.5},\n"b": {"x": 0, "y": 0.25}}',
        pd.DataFrame(WIDE).to_json(orient="split", indent=1),
        pd.DataFrame(WIDE).set_index("item").to_json(),
        bz2.compress(LONG.encode()),
        lzma.compress(LONG.encode()),
    ],
)
def test_other_shapes_and_compressions(save, content):
    assert scores(save(content)) == SCORES


def test_a_row_for_each_model_says_what_it_left_out(save):
    with pytest.warns(SurescoreWarning, match="Not taken as scores: 'size'"):
        assert scores(save("model,size,x,y\na,7,1,0.5\nb,70,0,0.25\n")) == SCORES


def test_totals_are_not_items(save):
    with pytest.warns(SurescoreWarning, match="left out 'Average'"):
        assert scores(save("item,a,b\nx,1,0\ny,0.5,0.25\nAverage,0.75,0.13\n")) == SCORES
    with pytest.warns(SurescoreWarning, match="'sum' counts as data"):
        assert len(read(save("item,a,b\nx,1,0\nsum,0,0\n"))) == 4


def test_a_typo_in_a_wide_table_is_named(save):
    with pytest.raises(InputError, match=r"line 4.*'O.5'"):
        read(save("item,a,b\nx,1,0\ny,1,1\nz,O.5,1\n"))


def test_frames_and_arrays():
    frame = pd.DataFrame(WIDE).set_index("item")
    assert scores(pl.DataFrame(WIDE)) == scores(frame) == scores(frame.rename_axis(None)) == SCORES
    assert scores(np.array([[1, 0], [0.5, 0.25]]))["model 1", "1"] == 0.25


def test_a_workbook_with_a_title_and_notes(tmp_path):
    book = openpyxl.Workbook()
    for row in (["May"], [], ["Item", "a", "b"], ["x", True, 0], ["y", "50%", 0.25]):
        book.active.append(row)
    book.create_sheet("notes").append(["Run on Tuesday"])
    book.save(tmp_path / "f")
    with pytest.warns(SurescoreWarning, match="skipped.*notes"):
        assert scores(tmp_path / "f") == SCORES


def test_folders_globs_and_archives(save, tmp_path):
    head, *rows = LONG.splitlines(keepends=True)
    files = [save(head + "".join(rows[i : i + 2]), f"runs/{i}.csv") for i in (0, 2)]
    with (
        tarfile.open(tmp_path / "t", "w:gz") as tape,
        zipfile.ZipFile(tmp_path / "z", "w") as zipped,
    ):
        for file in files:
            tape.add(file, f"../{file.name}")
            zipped.write(file, file.name)
    for source in ("runs", "r*/*.csv", "t", "z"):
        assert scores(tmp_path / source) == SCORES
    assert scores([tmp_path / "runs", files[0]]) == SCORES
    save('{"learning_rate": 1}', "runs/config.json")
    with pytest.warns(SurescoreWarning, match="skipped.*config.json"):
        assert scores(tmp_path / "runs") == SCORES
    save(head + "c,x,oops\n", "runs/bad.csv")
    with pytest.raises(InputError, match=r"bad\.csv, line 2"):
        read(tmp_path / "runs")


def test_archives_have_limits(save, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "z", "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("a.csv", "a" * 100_000)
    with zipfile.ZipFile(tmp_path / "outer", "w") as zipped:
        zipped.write(tmp_path / "z", "z.zip")
    with pytest.raises(InputError, match="archive within an archive"):
        read(tmp_path / "outer")
    with pytest.raises(InputError, match="cut short"):
        read(save((tmp_path / "z").read_bytes()[:-30]))
    monkeypatch.setattr(_limits, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="limit of 10,000 bytes"):
        read(tmp_path / "z")


def test_a_pickle_is_refused(save):
    with pytest.raises(InputError, match="pickle"):
        read(save(pickle.dumps(WIDE)))


@pytest.mark.parametrize(
    "content",
    [
        "model_a,model_b,winner\np,q,model_a\np,q,tie (bothbad)\np,q,model_b\n",
        "Votes\nLeft;Right;Winner\np;q;LEFT\np;q;Draw\np;q;q\n",
        "model_a,model_b,winner_model_a,winner_model_b\np,q,1,0\np,q,0,0\np,q,0,1\n",
        "generator_1,generator_2,preference\np,q,1\np,q,0\np,q,2\n",
    ],
)
def test_battles(save, content):
    battles = read(save(content))
    assert isinstance(battles, Battles)
    assert battles.to_arrow()["winner"].to_pylist() == ["model_a", "tie", "model_b"]
    assert read(battles.to_pandas()).to_arrow()["outcome"].to_pylist() == [1, 0.5, 0]


def test_an_unknown_winner_is_named(save):
    with pytest.raises(InputError, match="line 3: the winner 'r'"):
        read(
            save("x,y,won\np,q,p\np,q,r\n"),
            columns={"model_a": "x", "model_b": "y", "winner": "won"},
        )
