"""Plain tables as people keep them: summaries, units, scales and directions."""

import datetime
import warnings

import numpy as np
import openpyxl
import pytest

from surescore import InputError, SurescoreWarning, Task, compare, rank, read
from surescore.cli import main


@pytest.fixture
def table(tmp_path):
    def table(*rows):
        lines = (row if isinstance(row, str) else ",".join(map(str, row)) for row in rows)
        (tmp_path / "t.csv").write_text("\n".join(lines))
        return tmp_path / "t.csv"

    return table


def means(source, **options):
    return {
        row.model: row.estimate for row in compare(read(source, **options)).benchmarks[0].models
    }


PASSES = [(f"q{i}", int(i % 3 > 0), int(i % 4 == 0)) for i in range(12)]
TRUTH = {"a": pytest.approx(2 / 3), "b": 0.25}


@pytest.mark.parametrize(
    ("summaries", "place"),
    [
        (["Richtig,8,3"], 12),
        (["Richtig,8,3"], 0),
        (["Richtig,8,3"], 5),
        (["Quote,0.67,0.25"], 12),
        (["Quote,0.667,0.25"], 4),
        (["Quote,67%,25%"], 12),
        (["Richtig,8,3", "Prozent,66.7,25"], 12),
    ],
)
def test_a_summary_under_another_label_is_a_question(table, summaries, place):
    path = table("item,a,b", *PASSES[:place], *summaries, *PASSES[place:])
    labels = [row.partition(",")[0] for row in summaries]
    with pytest.raises(InputError, match=f"--drop '{labels[0]}'.*--keep '{labels[0]}'"):
        read(path)
    assert means(path, drop=labels) == TRUTH
    assert len(read(path, keep=labels)) == 2 * (12 + len(labels))


def test_a_column_of_means_is_left_out_only_by_its_label(table, capsys):
    rows = [(*row, (row[1] + row[2]) / 2) for row in PASSES]
    with pytest.warns(SurescoreWarning, match="left out 'Average', .* other models"):
        assert means(table("item,a,b,Average", *rows)) == TRUTH
    assert len(means(table("item,a,b,Average", *rows), keep="Average")) == 3
    for name in ("ensemble", "mean-teacher"):
        assert len(means([dict(zip(("item", "a", "b", name), r, strict=True)) for r in rows])) == 3
        path = str(table(f"item,a,b,{name}", *rows))
        assert main(["compare", path]) == 2
        for flag in ("--keep", "--drop"):
            capsys.readouterr()
            assert main(["compare", path, flag, name]) == 0
            assert (name in capsys.readouterr().out) == (flag == "--keep")


def test_ordinary_data_is_never_lost_and_hardly_ever_questioned(table):
    rng, n_questioned = np.random.default_rng(0), 0
    for trial in range(150):
        shape = rng.integers(3, 30), rng.integers(2, 6)
        hard = 1 * (rng.random(shape) < rng.random((shape[0], 1)) ** 4)
        grid = [hard, rng.integers(1, 6, shape), rng.random(shape).round(2)][trial % 3]
        assert len(read(grid)) == grid.size
        rows = [("item", *"abcde"[: shape[1]]), *((f"q{i}", *row) for i, row in enumerate(grid))]
        try:
            assert len(read(table(*rows))) == grid.size
        except InputError:
            n_questioned += 1
    assert n_questioned <= 1


@pytest.mark.parametrize(
    "totals", [["Total,,11"], [",Total,11"], [",,11"], ["a,,8", "b,,3", "Grand total,,11"]]
)
def test_a_long_tables_total_belongs_to_no_model(table, totals):
    rows = [(model, row[0], row[at]) for at, model in ((1, "a"), (2, "b")) for row in PASSES]
    with pytest.warns(SurescoreWarning, match="left out"):
        assert means(table("model,item,score", *rows, *totals)) == TRUTH


def test_an_item_with_a_totals_word_in_its_name_stays(table):
    assert len(read(table("item,a,b", "x,1,0", "y,0,0", "two sum,1,0", "z,1,1"))) == 8


def test_a_wide_tables_counts_are_not_compared_as_a_model(table):
    results = read(table("item,a,b,steps", *((*row, 200 + i) for i, row in enumerate(PASSES))))
    assert (len(results), means(results)) == (36, TRUTH)
    assert "left out steps" in compare(results).warnings[0]


def test_a_long_table_of_totals(table):
    rows = ["a,maths,0.5,0.02", "a,code,0.6,0.02", "b,maths,0.7,0.02", "b,code,0.8,0.02"]
    with pytest.warns(SurescoreWarning, match="only a total"):
        results = read(table("model,benchmark,score,stderr", *rows))
    [pair] = compare(results).benchmarks[0].pairs
    assert results.metric_of("code").totals_only
    assert (pair.low, pair.high) == pytest.approx((0.2 - 0.0554, 0.2 + 0.0554), abs=0.003)
    with pytest.raises(InputError, match="no item column"):
        read(table("model,benchmark,score,stderr", *rows, *rows))


def test_percentages_among_plain_numbers(table):
    for header, prefix in (("model,item,score", "a,"), ("item,a,b", "")):
        rows = [
            f"{prefix}q{i},{cell}" + ",1" * (not prefix)
            for i, cell in enumerate(["85%", 90, "70%"])
        ]
        with pytest.raises(
            InputError, match="line 3: the score '90' has no percent sign, but '85%'"
        ):
            read(table(header, *rows))
    assert len(read(table("model,item,metric,score", "a,x,acc,85%", "a,x,loss,2.5"))) == 2


def test_models_on_different_scales_are_named(table):
    found = compare(read(table("item,a,b", "x,100,1", "y,0,0", "z,100,1", "w,0,1")))
    assert any("of b are at most 1" in text and "scales" in text for text in found.warnings)


def test_units_errors_marks_and_ids(table):
    rows = ["model,item,score,cost", ",,(0-1),USD", "a,1,1,2", "a,2,#DIV/0!,2", "b,1.0,0,1"]
    with pytest.warns(SurescoreWarning, match="line 2: skipped a row of units"):
        found = read(table(*rows)).to_arrow().to_pydict()
    assert (found["item"], found["score"]) == (["1", "2", "1"], [1, None, 0])
    with pytest.raises(InputError, match="line 2: the score 'crashed'"):
        read(table("model,item,score", "a,x,crashed", "a,y,1"))
    found = compare(read(table("model,item,score", "a,x,8", "a,y,-1")))
    assert "-1 counts as a score" in found.warnings[0]


@pytest.mark.parametrize("name", ["wer", "WER (%)", "eval_loss", "Perplexity", "c4_loss"])
def test_a_loss_is_ranked_from_the_lowest(table, name):
    rows = [("worse", "x", 5), ("worse", "y", 7), ("better", "x", 2), ("better", "y", 3)]
    assert (
        next(iter(means(table(f"model,item,{name}", *rows), columns={"score": name}))) == "better"
    )
    assert (
        next(iter(means(table("model,item,score,metric", *((*r, name) for r in rows))))) == "better"
    )
    with warnings.catch_warnings(action="ignore"):
        board = read(table(f"model,{name},{name} b,mmlu", "worse,5,7,40", "better,2,3,60"))
    assert rank(board, leaderboard=True).models[0].model == "better"
    assert not all(metric.higher_is_better for metric in board.metrics.values())


def test_an_assumed_direction_is_shown_and_can_be_set(table, capsys):
    path = str(table("model,item,metric,score", "a,x,zest,1", "a,y,zest,0"))
    for flags, is_shown in (([], True), (["--higher-is-better"], False)):
        assert main(["compare", path, *flags]) == 0
        assert ("assumed" in capsys.readouterr().err) == is_shown


def test_known_bounds_hold_only_where_the_scores_fit(table):
    for top, bounds in ((1, (0, 1)), (100, (0, 100)), (101, None)):
        results = read(table("model,item,metric,score", f"a,x,acc,{top}", "a,y,acc,0"))
        assert results.metric_of().bounds == bounds


def test_means_that_differ_only_by_rounding_are_tied():
    columns = {
        "model": list("aaabbb") * 2,
        "benchmark": list("pppppp" + "qqqqqq"),
        "item": list("xyz") * 4,
    }
    overall = compare(read(columns | {"score": [0.1, 0.2, 0.3, 0.3, 0.2, 0.1] * 2})).overall
    assert [row.win_rate.estimate for row in overall.models] == [0.5, 0.5]


def test_a_merged_cell_names_the_model_of_each_row(tmp_path):
    book = openpyxl.Workbook()
    for row in (["model", "item", "score"], ["a", 1, 1], [None, 2, 0], ["b", 1, 1]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "f.xlsx")
    assert means(tmp_path / "f.xlsx") == {"b": 1, "a": 0.5}


def test_a_tasks_cells_read_as_they_are_displayed(tmp_path):
    cells = [
        (0.5, "0%", "50%"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (-2, "0.0;(0.0)", "(2.0)"),
        (7, "000", "007"),
        (0.75, "# ?/?", "3/4"),
        (0.1 + 0.2, "General", "0.3"),
        (datetime.datetime(2020, 3, 4), "d mmm yyyy", "4 Mar 2020"),
    ]
    book = openpyxl.Workbook()
    book.active.append(["context", "continuation"])
    for row, (value, pattern, _) in enumerate(cells, 2):
        book.active.append([value, " x"])
        book.active.cell(row, 1).number_format = pattern
    book.save(tmp_path / "f.xlsx")
    shown = [item.values["context"] for item in Task(tmp_path / "f.xlsx")._loaded.items()]
    assert shown == [text for _, _, text in cells]


GRID = np.array([[i % 2, i % 3 == 0] for i in range(20)], int)


def passes(tmp_path, *parts):
    """Save sections of GRID, given as slices, and rows of (label, cells)."""
    rows = ["item,a,b"]
    for part in parts:
        own = [(f"q{i}", GRID[i]) for i in range(20)[part]] if isinstance(part, slice) else [part]
        rows += [f"{label},{a:.4g},{b:.4g}" for label, (a, b) in own]
    (tmp_path / "f.csv").write_text("\n".join(rows))
    return tmp_path / "f.csv"


ALL, TOP, REST = slice(None), slice(9), slice(9, None)
SUM, COUNT = ("Total", GRID.sum(0)), ("N", (20, 20))


@pytest.mark.parametrize(
    ("parts", "unsure"),
    [
        ([ALL, ("", GRID.sum(0))], []),
        ([ALL, COUNT, SUM], ["N"]),
        ([ALL, SUM, COUNT, ("Share", GRID.mean(0))], ["N", "Share"]),
        ([ALL, ("Mean", GRID.mean(0)), ("SD", GRID.std(0)), ("Max", (1, 1))], ["SD", "Max"]),
        (
            [TOP, ("Part 1", GRID[TOP].sum(0)), REST, ("Part 2", GRID[REST].sum(0))],
            ["Part 1", "Part 2"],
        ),
        ([TOP, ("Subtotal", GRID[TOP].sum(0)), REST, ("Subtotal", GRID[REST].sum(0)), SUM], []),
        ([TOP, ("A mean", GRID[TOP].mean(0)), REST, ("B mean", GRID[REST].mean(0))], []),
    ],
)
def test_subtotals_and_the_statistics_under_a_table_are_no_items(tmp_path, parts, unsure):
    path = passes(tmp_path, *parts)
    with warnings.catch_warnings(action="ignore"):
        for count, label in enumerate(unsure):
            with pytest.raises(InputError, match=f"'{label}'.* may sum up the other items"):
                read(path, drop=unsure[:count])
        assert read(path, drop=unsure).to_arrow()["score"].to_pylist() == GRID.T.ravel().tolist()


def test_an_ordinary_row_needs_its_label(tmp_path):
    with pytest.raises(InputError, match="line 22: the item is missing"):
        read(passes(tmp_path, ALL, ("", (1, 0))))


def test_a_percentage_among_shares_is_named(tmp_path):
    found = compare(read(passes(tmp_path, TOP, ("x", (90, 0.5)), REST)))
    assert any("90 of a on 'x' is on another scale" in text for text in found.warnings)


@pytest.mark.parametrize(
    ("folders", "models"),
    [(["old", "new"], {"old/f", "new/f"}), (["seed1", "seed2"], {"f"})],
)
def test_files_of_one_name_are_repeats_only_if_their_folders_say_so(tmp_path, folders, models):
    for name in folders:
        (tmp_path / name).mkdir()
        (tmp_path / name / "f.csv").write_text("item,score\nx,1\ny,0\n")
    with pytest.warns(SurescoreWarning):
        assert set(read(tmp_path).to_arrow()["model"].to_pylist()) == models


@pytest.mark.parametrize("name", ["negative log-likelihood", "logloss", "mean squared error"])
def test_other_names_of_losses_are_known(name):
    metric = read({"model": ["a", "b"], "item": ["x", "x"], name: [2.0, 3.0]}).metrics[name]
    assert (metric.higher_is_better, metric.direction_assumed) == (False, False)


def test_a_row_of_dashes_is_skipped(tmp_path):
    (tmp_path / "f.csv").write_text("item,a,b\n,-,-\nx,1,0\ny,0.5,1\n")
    assert read(tmp_path / "f.csv").to_arrow()["score"].to_pylist() == [1, 0.5, 0, 1]
