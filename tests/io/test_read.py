import gzip

import numpy as np
import pytest

from surescore import InputError, SurescoreWarning, read

CLEAN = "model,item,score\na,007,0.85\na,8,1\n"
LINES = '{"model":"a","item":"007","score":0.85}\n\n{"model":"a","item":8,"score":true}\n'


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "f").write_bytes(content.encode() if isinstance(content, str) else content)
        return read(tmp_path / "f", **options).to_arrow().to_pydict()

    return load


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        LINES,
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        gzip.compress(CLEAN.encode(), mtime=0),
        "Results, May\n\nModel;Example ID;SCORE\na;007;0,85\n;;\n\na;8;1\n",
        "model\titem\tscore\t\n a \t007\t85%\t\na\t8\tTRUE\n",
        '{"model": ["a", "a"],\n"item": ["007", "8"], "score": [0.85, 1]}',
    ],
)
def test_reads_like_a_clean_file(load, content):
    assert load(content) == {"model": ["a", "a"], "item": ["007", "8"], "score": [0.85, 1]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (CLEAN + "\na,9,good\n", "line 5.*'good'"),
        (CLEAN + "a,9,0,5\n", "line 4.*4 cells"),
        (CLEAN + 'a,"9,1\n', "line 4.*quote"),
        (CLEAN + "a,,1\n", "line 4.*item"),
        ("model;item;score\na;1;1,234\n", "line 2.*thousands"),
        ("model,item,points\na,1,1\n", "--column score="),
        (LINES + "{oops\n", "line 4"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
    ],
)
def test_faults_are_named(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_mapped_columns(load):
    assert load("model,no,pts\na,1,2\n", columns={"item": "no", "score": "pts"})["score"] == [2]


def test_the_meaning_of_weights_is_stated(load):
    with pytest.warns(SurescoreWarning, match="averaged by weight"):
        load("model,item,score,weight\na,1,2,3\n")


def test_models_1_and_2_of_a_wide_table_are_not_the_sides_of_battles(tmp_path):
    (tmp_path / "f").write_text("item,Model A,Model B\nx,1,0\ny,0.5,1\n")
    assert read(tmp_path / "f").to_arrow()["score"].to_pylist() == [1, 0.5, 0, 1]
    assert read(np.eye(3)).to_arrow()["score"].to_pylist() == np.eye(3).ravel().tolist()
