"""The kinds of misreading, and each harness's format, on files written here."""

import json
import math
import shutil
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sacrebleu
from sklearn.metrics import f1_score, matthews_corrcoef

from surescore import InputError, SurescoreWarning, compare, rank, read, sweep
from surescore.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::surescore.SurescoreWarning")


def figures(source, metric=None, **options):
    """Every benchmark's models, best first. No harness's own figure may differ from ours."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = compare(read(source, **options), metric=metric, n_resamples=99)
    assert not [one for one in caught if "harness reports" in str(one.message)]
    return {
        one.benchmark: [(row.model, round(row.estimate, 6)) for row in one.models]
        for one in found.benchmarks
    }


def lm_eval(save, number, samples, results=None, **summary):
    time = f"2026-01-01T00-00-{number:02}.0"
    for task, rows in samples.items():
        save(
            f"samples_{task}_{time}.jsonl",
            *({"doc_id": i, "resps": []} | row for i, row in enumerate(rows)),
        )
    results = {task: {} for task in samples} | (results or {})
    return save(
        f"results_{time}.json", {"results": results, "versions": {}, "model_name": "m"} | summary
    )


def inspect_log(save, name, values, spec=None, **log):
    samples = [
        {"id": i, "input": f"q{i}", "scores": {"match": {"value": v}}} for i, v in enumerate(values)
    ]
    spec = {"task": "t", "model": "m"} | (spec or {})
    return save(name, {"status": "success", "eval": spec, "samples": samples} | log)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"config": {"model_args": "unheard_of=3"}}, "m (unheard_of=3)"),
        ({"config": {"model_args": {"lora": {"path": "a/b"}}}}, "m (lora.path=a/b)"),
        ({"config": {"surescore": {"dtype": "bfloat16"}}}, "m (surescore.dtype=bfloat16)"),
        ({"config": {"gen_kwargs": "top_p=0.5"}}, "m (top_p=0.5)"),
        ({"chat_template": "<u>"}, "m (chat=<u>)"),
        ({"configs": {"t": {"description": "Think."}}}, "m (description=Think.)"),
        ({"config": {"batch_size": 4, "random_seed": 1, "device": "cpu"}}, None),
        ({"config": {"model_args": "api_key=k,token=t,seed=2,num_concurrent=8"}}, None),
    ],
)
def test_runs_are_repeats_only_if_their_settings_are_equal(save, tmp_path, change, name):
    lm_eval(save, 0, {"t": [{"acc": 0}]})
    lm_eval(save, 1, {"t": [{"acc": 1}]}, **change)
    assert figures(tmp_path) == {"t": [(name, 1), ("m", 0)] if name else [("m", 0.5)]}


def test_an_adapter_keeps_its_name_on_every_benchmark_and_shows_no_password(save, tmp_path):
    lm_eval(save, 0, {"t": [{"acc": 0}]})
    arguments = {"model_args": "url=https://me:hunter2@example.org"}
    lm_eval(save, 1, {"t": [{"acc": 1}], "u": [{"acc": 1}]}, config=arguments)
    found = figures(tmp_path)
    assert found["u"][0] == found["t"][0] != ("m", 1)
    assert "hunter2" not in str(found)


def test_a_retry_is_one_run_and_a_second_run_is_a_repeat(save, tmp_path):
    inspect_log(save, "z.json", "II", {"task_id": "x", "created": "1"}, status="error")
    inspect_log(save, "a.json", "ICCC", {"task_id": "x", "created": "2"})
    assert figures(tmp_path) == {"t": [("m", 0.75)]}
    inspect_log(save, "b.json", "IIIC", {"task_id": "y", "config": {"max_samples": 3}})
    assert figures(tmp_path) == {"t": [("m", 0.5)]}


def test_benchmarks_of_one_name_stay_apart(save, tmp_path):
    inspect_log(save, "a.json", "C", {"task": "one/t"})
    inspect_log(save, "b.json", "I", {"task": "two/t"})
    assert figures(tmp_path) == {"t (package=one)": [("m", 1)], "t (package=two)": [("m", 0)]}


def test_two_matches_are_refused_until_one_is_chosen(save, capsys):
    report = {"resolved_ids": ["x"], "unresolved_ids": ["y"]}
    path = save("m.json", report | {"hash": "h", "eval": {}})
    with pytest.raises(InputError, match=r"EvalPlus or SWE-bench.*'resolved_ids'"):
        read(path)
    assert main(["compare", str(path), "--format", "swe-bench"]) == 0
    assert "read as SWE-bench" in " ".join(capsys.readouterr().out.split())
    with pytest.raises(InputError, match="Inspect file lacks the field"):
        read(path, format="inspect")
    with pytest.raises(InputError, match=r"'outcomes'.*known harness"):
        read(save("new.json", {"outcomes": 3, "agent": "a"}))


@pytest.mark.parametrize("has_samples", [True, False])
@pytest.mark.parametrize(("reported", "error"), [(0.26, 0.0436), (0.5, 0.0667)])
def test_a_group_has_the_harnesss_weights_and_counts_once(save, has_samples, reported, error):
    tasks = {"big": (18, 90), "small": (8, 10), "other": (5, 10)}
    results = {
        name: {"acc,none": k / n, "acc_stderr,none": math.sqrt(k / n * (1 - k / n) / n)}
        for name, (k, n) in tasks.items()
    }
    samples = {name: [{"acc": int(i < k)} for i in range(n)] for name, (k, n) in tasks.items()}
    path = lm_eval(
        save,
        0,
        samples if has_samples else {},
        results | {"all": {"acc,none": reported, "acc_stderr,none": 0.001}},
        group_subtasks={"all": ["big", "small"]},
        **{"n-samples": {name: {"effective": n} for name, (_, n) in tasks.items()}},
    )
    found = compare(read(path.parent))
    [group] = found.benchmarks[0].models
    assert group.estimate == pytest.approx(reported)
    assert 0.85 < (group.high - group.low) / (2 * 1.96 * error) < 2
    assert found.overall.benchmarks == ("all", "other")
    assert found.overall.models[0].mean.estimate == pytest.approx((reported + 0.5) / 2)


def test_rank_and_sweep_count_each_item_once(save, tmp_path):
    for number in range(3):
        samples = {name: [{"acc": int(i <= number)} for i in range(4)] for name in "abc"}
        total = {"g": {"acc,none": (number + 1) / 4}}
        lm_eval(
            save, number, samples, total, group_subtasks={"g": ["a", "b"]}, model_name=f"m{number}"
        )
    results = read(tmp_path)
    assert rank(results, n_resamples=20).n_items == 12
    assert [one.benchmark for one in sweep(results, n_resamples=20).benchmarks] == list("abc")


def test_lm_evals_metrics_of_a_corpus(save):
    labels, predictions = np.random.default_rng(0).integers(2, size=(2, 40)).tolist()
    pairs = list(zip(labels, predictions, strict=True))
    texts = [["the cat sat on the mat", "the cat sat on a mat"], ["it rains a lot", "it rains"]]
    references, hypotheses = zip(*texts, strict=True)
    truth = {
        "cola": {"mcc": matthews_corrcoef(labels, predictions)},
        "cb": {"f1": f1_score(labels, predictions, average="macro")},
        "wmt": {"bleu": sacrebleu.corpus_bleu(hypotheses, [references]).score},
        "ter": {"ter": sacrebleu.corpus_ter(hypotheses, [references]).score},
    }
    logged = {"cola": pairs, "cb": pairs, "wmt": texts, "ter": texts}
    samples = {task: [dict.fromkeys(truth[task], one) for one in logged[task]] for task in truth}
    path = lm_eval(save, 0, samples, truth)
    assert len(read(path)) == 84
    assert figures(path) == {task: [("m", round(*own.values(), 6))] for task, own in truth.items()}


def test_a_metric_that_the_items_do_not_give_keeps_its_total(save):
    path = lm_eval(save, 0, {"t": [{"odd": ["a", 1, 2]}]}, {"t": {"odd,none": 0.25}})
    with pytest.warns(SurescoreWarning, match="only the harness's total"):
        assert read(path).to_arrow()["score"].to_pylist() == [0.25]


def test_older_logs_repeat_their_items_for_each_filter(save):
    rows = [{"doc_id": i % 2, "em": em} for i, em in enumerate([0, 1, 1, 1])]
    path = lm_eval(save, 0, {"t": rows}, {"t": {"em,strict": 0.5, "em,loose": 1.0}})
    assert figures(path, "em,strict") == {"t": [("m", 0.5)]}
    assert figures(path, "em,loose") == {"t": [("m", 1)]}


def test_marks_are_not_scores(save):
    rows = [{"4096": 1, "8192": -1}, {"4096": -1, "8192": 0.5}]
    ruler = lm_eval(save, 0, {"niah": rows}, {"niah": {"4096,none": 1, "16384,none": -1}})
    assert read(ruler, failures="wrong").to_arrow()["score"].to_pylist() == [1, 0.5]
    common = {"question_id": 1, "model": "m", "judge": ["j", "v1"], "judgment": ""}
    path = save("j.jsonl", common | {"turn": 1, "score": 9}, common | {"turn": 2, "score": -1})
    assert figures(path) == {"mt-bench": [("m", 9)]}
    assert figures(path, failures="wrong") == {"mt-bench": [("m", 5)]}
    with pytest.raises(InputError, match="no worst score"):
        read({"model": ["m"] * 2, "item": [1, 2], "loss": [2.5, None]}, failures="wrong")


def test_a_known_direction_overrules_the_files(save, tmp_path):
    for number, rate in enumerate([70, 40]):
        stated = {"t": {"ter": True}}
        lm_eval(
            save, number, {}, {"t": {"ter": rate}}, higher_is_better=stated, model_name=f"m{number}"
        )
    assert figures(tmp_path) == {"t": [("m1", 40), ("m0", 70)]}


def test_inspect_perplexity_and_logs_without_samples(save, tmp_path):
    terms = [{"num_tokens": 1, "sum_log_probs": -1}, {"num_tokens": 3, "sum_log_probs": -7}]
    samples = [
        {"id": i, "scores": {"perplexity": {"value": 0, "metadata": one}}}
        for i, one in enumerate(terms)
    ]
    inspect_log(save, "a.json", [], samples=samples)
    scorer = {"name": "perplexity", "metrics": {"perplexity_per_token": {"value": 5}}}
    inspect_log(save, "b.json", [], {"model": "n"}, results={"scores": [scorer]})
    assert figures(tmp_path) == {"t": [("n", 5), ("m", round(math.e**2, 6))]}
    scorer = {"name": "match", "metrics": {"accuracy": {"value": 0.5}, "stderr": {"value": 0.05}}}
    path = inspect_log(save, "c.json", [], results={"completed_samples": 100, "scores": [scorer]})
    [row] = compare(read(path)).benchmarks[0].models
    assert (row.n_items, row.low) == (100, pytest.approx(0.404, abs=0.001))


def test_helm_language_modelling(save, tmp_path):
    def instance(name, **sums):
        stats = [
            {"name": {"name": k, "split": "test"}, "count": 1, "sum": v} for k, v in sums.items()
        ]
        return {"instance_id": name, "stats": stats}

    adapter = {"model": "m", "method": "language_modeling"}
    save("run_spec.json", {"name": "the_pile:model=m", "adapter_spec": adapter})
    rows = [
        instance(name, logprob=-8 * math.log(2), num_bytes=n)
        for name, n in zip("aab", (2, 4, 6), strict=True)
    ]
    save("per_instance_stats.json", rows)
    assert figures(tmp_path) == {"the_pile": [("m", 2)]}


@pytest.mark.parametrize("is_old", [False, True])
def test_lighteval(save, tmp_path, is_old):
    time, task = "2026-01-01T00-00-00.0", "suite|quiz:a|0"
    results = {
        task: {"em": 0.5},
        "suite|quiz:b|0": {"em": 0.9},
        "suite|quiz:_average|0": {"em": 0.7},
    }
    summary = {"config_general": {"model_name": "org/m"}, "versions": {}}
    save(
        f"results/org/m/results_{time}.json", summary | {"results": results | {"all": {"em": 0.7}}}
    )
    details = tmp_path / f"details/org/m/{time}/details_{task}_{time}.parquet"
    details.parent.mkdir(parents=True)
    new = [
        {"doc": {"id": str(i), "query": "q"}, "metric": {"em": i}, "model_response": ""}
        for i in (0, 1)
    ]
    old = [{"example": "q", "metrics": {"em": i}, "full_prompt": ""} for i in (0, 1)]
    pq.write_table(pa.Table.from_pylist(old if is_old else new), details)
    for source in (tmp_path, tmp_path / "results"):
        assert figures(source) == {"quiz:a": [("org/m", 0.5)], "quiz:b": [("org/m", 0.9)]}
        assert len(read(source)) == 3
    assert figures(details) == {"quiz:a": [("org/m", 0.5)]}


def test_evalplus_needs_both_kinds_of_test_to_pass(save):
    statuses = [("pass", "pass"), ("pass", "fail"), ("timeout", "pass"), ("pass", "fail")]
    tasks = {
        f"Mbpp/{i}": [{"base_status": a, "plus_status": b}] for i, (a, b) in enumerate(statuses)
    }
    path = save("org--m_hf_temp_0.0.eval_results.json", {"hash": "h", "eval": tasks})
    assert figures(path) == {"mbpp": [("org/m", 0.75)], "mbpp+": [("org/m", 0.25)]}


def test_bfcl_pairs_models_by_their_failures(save, tmp_path):
    for model, failed in (("a", []), ("b", ["x_1", "x_2"])):
        counts = {
            "accuracy": 1 - len(failed) / 5,
            "correct_count": 5 - len(failed),
            "total_count": 5,
        }
        save(f"score/{model}/live/BFCL_v4_x_score.json", counts, *({"id": one} for one in failed))
    save("result/a/live/BFCL_v4_x_result.json", {"id": "x_1", "result": "1"})
    assert figures(tmp_path) == {"bfcl x": [("a", 1), ("b", 0.6)]}
    assert compare(read(tmp_path)).benchmarks[0].flips[0].gained == ("x_1", "x_2")


def test_terminal_bench_counts_every_trial(save, tmp_path):
    trials = [{"task_id": "t", "is_resolved": one} for one in (True, False, None, False)]
    lists = {"resolved_ids": ["t"], "unresolved_ids": ["t"] * 3}
    save("run/results.json", {"results": trials, "accuracy": 0.25} | lists)
    save("run/run_metadata.json", {"agent_name": "a", "model_name": "m", "dataset_name": "core"})
    save("run/t/t.1-of-4.run/results.json", trials[0])
    assert figures(tmp_path) == {"core": [("a + m", 0.25)]}
    assert figures(tmp_path, failures="omit") == {"core": [("a + m", 0.333333)]}


def test_hal(save, tmp_path):
    raw = {"resolved_ids": ["x"], "unresolved_ids": ["y"], "total_instances": 4}
    results = {"accuracy": 0.25, "successful_tasks": ["x"], "failed_tasks": ["y"], "total_cost": 8}
    config = {"agent_name": "a", "benchmark_name": "b"}
    save("r/r_UPLOAD.json", {"config": config, "results": results, "raw_eval_results": raw})
    save("r/r.json", raw)
    assert figures(tmp_path) == {"b": [("a", 0.25)]}
    assert read(tmp_path).to_arrow()["cost"].to_pylist() == [2] * 4


def test_every_eval_ever(save, tmp_path):
    def result(name, score, **config):
        return {"evaluation_name": name, "metric_config": config, "score_details": {"score": score}}

    results = [
        result("a", 2, has_unknown_level=True),
        result("b", 7, lower_is_better=True, metric_name="x"),
    ]
    save(
        "id.json",
        {"schema_version": "0.3.0", "model_info": {"id": "m"}, "evaluation_results": results},
    )
    common = {"schema_version": "0.3.0", "model_id": "m", "evaluation_name": "a"}
    save(
        "id_samples.jsonl",
        *(common | {"sample_id": s, "evaluation": {"score": s}} for s in (1, 3, -1)),
    )
    assert figures(tmp_path) == {"a": [("m", 2)], "b": [("m", 7)]}
    assert len(read(tmp_path)) == 4
    assert not read(tmp_path).metrics["x"].higher_is_better


def test_a_tau2_folder_is_one_run(save, tmp_path):
    info = {"agent_info": {"llm": "m"}, "environment_info": {"domain_name": "d"}}
    save("run/results.json", {"info": info})
    for number, (reward, end) in enumerate(
        [(1, "user_stop"), (0, "max_steps"), (0, "infrastructure_error")]
    ):
        trial = {"task_id": number, "reward_info": {"reward": reward}, "termination_reason": end}
        save(f"run/simulations/{number}.json", trial)
    assert figures(tmp_path) == {"tau2-bench d": [("m", 0.5)]}


def tau2(save, model, costs):
    info = {"agent_info": {"llm": model}, "environment_info": {"domain_name": "d"}}
    trials = [
        {"task_id": i, "reward_info": {"reward": i % 2}, "agent_cost": cost}
        for i, cost in enumerate(costs)
    ]
    return save(f"trajectories/{model}.json", {"info": info, "simulations": trials})


def test_a_run_that_cost_nothing_has_no_known_cost(save):
    paths = [tau2(save, "priced", [0.0, 0.5]), tau2(save, "tuned", [0.0, 0.0])]
    with pytest.warns(SurescoreWarning, match=r"no known cost, such as .*tuned\.json"):
        assert read(paths).to_arrow()["cost"].to_pylist() == [0, 0.5, None, None]


def test_the_flags_of_a_description_are_not_scores(save, tmp_path):
    tau2(save, "m", [1, 1])
    about = {"model_name": "M", "is_new": True, "is_open": False, "contact": {"team": "t"}}
    save("submission.json", about)
    with pytest.warns(SurescoreWarning, match=r"skipped .*submission\.json"):
        assert read(tmp_path).to_arrow()["model"].to_pylist() == ["m", "m"]
    scored = save("scored.json", {"model": "M", "a": 0.5, "b": 0.25, "settings": {"shots": 5}})
    assert read(scored).to_arrow()["score"].to_pylist() == [0.5, 0.25]


def test_swe_bench_splits_and_leaderboards(save, tmp_path):
    for split in ("lite", "verified"):
        solved = {"resolved": [f"i{n}" for n in range(30)], "no_generation": []}
        save(f"evaluation/{split}/m/results/results.json", solved)
    for size in (None, 500):
        assert figures(tmp_path, benchmark_items=size) == {
            "swe-bench (split=lite)": [("m", 0.1)],
            "swe-bench (split=verified)": [("m", 0.06)],
        }
    details = {"x": {"resolved": True}, "y": {"resolved": False}}
    entries = [
        {"name": "a", "resolved": 70.0, "cost": 9},
        {"name": "b", "resolved": 60, "per_instance_details": details},
    ]
    path = save("leaderboards.json", {"leaderboards": [{"name": "Lite", "results": entries}]})
    with pytest.warns(SurescoreWarning, match=r"for b, .* as 0\.6, but its 2 scores give 0\.5"):
        total = read(path).to_arrow().to_pylist()[0]
    assert (total["score"], total["n_items"], total["cost"]) == (0.7, 300, 9)


def test_a_setting_that_no_reader_knows_keeps_runs_apart(save, tmp_path):
    for number in (0, 1):
        lm_eval(save, number, {"t": [{"acc": number}]}, novel=number, date=number)
        inspect_log(save, f"{number}.json", [number], {"task": "u", "novel": number})
    expected = [("m (novel=1)", 1), ("m (novel=0)", 0)]
    assert figures(tmp_path) == {"t": expected, "u": expected}


def test_a_retry_under_other_settings_is_still_one_run(save, tmp_path):
    failed = {"task_id": "x", "created": "1", "config": {"time_limit": 1}}
    inspect_log(save, "1.json", [0], failed, status="error")
    inspect_log(save, "2.json", [0, 1], {"task_id": "x", "created": "2"})
    assert figures(tmp_path) == {"t": [("m", 0.5)]}


def test_a_copy_of_a_run_is_no_second_attempt(save, tmp_path):
    for name in ("log.json", "backup/log.json"):
        inspect_log(save, name, [0, 1], {"run_id": "x"})
    assert len(read(tmp_path)) == 2


def test_evalplus_samples_are_named_by_their_folder(save, tmp_path):
    for name, status in (("a", "pass"), ("b", "fail")):
        results = {"hash": "h", "eval": {"Mbpp/1": [{"base_status": status}]}}
        save(f"{name}/samples_eval_results.json", results)
    assert figures(tmp_path) == {"mbpp": [("a", 1), ("b", 0)]}


@pytest.mark.parametrize("name", ["ter", "wer", "c4_loss"])
def test_stored_results_with_a_default_direction_join_new_ones(save, tmp_path, name):
    fields = {"higher_is_better": True, "aggregate": "mean", "transform": None}
    document = {"format_version": 1, "metrics": {name: fields}, "provenance": []}
    columns = {"model": ["old"], "item": ["(all items)"], "benchmark": ["t"], "score": [3.0]}
    table = pa.table(columns, metadata={"surescore": json.dumps(document)})
    pq.write_table(table, tmp_path / "old.parquet")
    assert read(tmp_path / "old.parquet").metrics[name].higher_is_better
    lm_eval(save, 0, {}, {"t": {f"{name},none": 2.0}})
    assert figures(tmp_path) == {"t": [("m", 2), ("old", 3)]}


def test_lightevals_classes_are_kept_and_an_unusual_figure_is_shown(save, tmp_path):
    labels, chosen = [0, 1, 1, 0, 1, 1], [0, 1, 0, 0, 1, 1]
    pairs = [{"golds": [a], "preds": b} for a, b in zip(labels, chosen, strict=True)]
    time, mcc = "2026-01-01T00-00-00.0", matthews_corrcoef(labels, chosen)
    summary = {"config_general": {"model_name": "m"}, "results": {"t|0": {"mcc": mcc, "f1": 0.1}}}
    save(f"results_{time}.json", summary)
    rows = [
        {
            "doc": {"id": str(i), "query": "q"},
            "metric": {"mcc": one, "f1": one},
            "model_response": 0,
        }
        for i, one in enumerate(pairs)
    ]
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / f"details_t|0_{time}.parquet")
    with pytest.warns(SurescoreWarning, match=r"f1 is given as 0\.1, but .* gives 0\.857"):
        [found] = compare(read(path), metric="mcc").benchmarks[0].models
    assert (found.estimate, found.n_items) == (pytest.approx(mcc), 6)


@pytest.mark.parametrize(
    ("reducer", "expected"),
    [
        *[("max", 3 / 4), ("median", 2 / 4), ("mode", 2 / 4), ("at_least_3", 1 / 4)],
        *[("pass_at_2", (1 + 1 + 2 / 3) / 4), ("pass_k_2", (1 + 1 / 3) / 4), ("own", 0.123)],
    ],
)
def test_inspects_reducer_gives_the_score(save, reducer, expected):
    samples = [
        {"id": i, "epoch": epoch, "scores": {"match": {"value": grade}}}
        for i, grades in enumerate(["CCC", "CIC", "IIC", "III"])
        for epoch, grade in enumerate(grades, 1)
    ]
    scorer = {"name": "match", "reducer": reducer, "metrics": {"accuracy": {"value": expected}}}
    path = inspect_log(save, "a.json", [], samples=samples, results={"scores": [scorer]})
    assert figures(path) == {"t": [("m", round(expected, 6))]}
    assert figures(path, "match") == {"t": [("m", 0.5)]}
    assert len(read(path)) == 12 + (1 if reducer == "own" else 4)


def test_inspect_counts_words_as_zero_and_leaves_nan_out(save):
    path = inspect_log(save, "a.json", ["C", "0.5", "refused", "nan", [1], math.nan])
    assert figures(path) == {"t": [("m", 0.3)]}
    assert figures(path, failures="omit") == {"t": [("m", 0.75)]}


@pytest.mark.parametrize(
    ("headline", "expected"), [({}, 1), ({"score": "b"}, 0.5), ({"metric": "harmonic"}, 0.4)]
)
def test_inspects_headline_comes_first(save, headline, expected):
    samples = [{"id": i, "scores": {"s": {"value": {"a": 1, "b": i}}}} for i in (0, 1)]
    scores = [
        {"name": name, "scorer": "s", "metrics": {k: {"value": v} for k, v in own.items()}}
        for name, own in (("a", {"mean": 1}), ("b", {"mean": 0.5, "harmonic": 0.4}))
    ]
    spec = {"headline_metric": headline}
    path = inspect_log(save, "a.json", [], spec, samples=samples, results={"scores": scores})
    assert figures(path) == {"t": [("m", expected)]}


def test_slices_of_a_run_are_one_run(save, tmp_path):
    for at in (0, 1):
        samples = [{"id": at, "scores": {"match": {"value": at}}}]
        spec = {"run_id": f"r{at}", "config": {"limit": [at, at + 1]}}
        inspect_log(save, f"{at}.json", [], spec, samples=samples)
    assert figures(tmp_path) == {"t": [("m", 0.5)]}
    assert len(read(tmp_path).to_arrow()["run"].unique()) == 1


@pytest.mark.parametrize(
    "form",
    [
        {"api_key": "S"},
        {"client": {"extra_headers": {"X-Own": "S"}}},
        {"judge": "sk-proj-S"},
        {"vendor_token": "S"},
        {"url": "https://me:S@example.org/v1"},
        {"url": "https://example.org/v1?key=S&v=2"},
        {"command": ["serve --api-key S", "Bearer S"]},
    ],
)
@pytest.mark.parametrize("place", ["solver_args", "model_args", "task_args"])
def test_runs_that_differ_only_in_a_secret_are_one_model(save, tmp_path, form, place):
    for number in (0, 1):
        settings = json.loads(json.dumps(form).replace("S", f"madeup{number}123456789abc"))
        inspect_log(save, f"{number}.json", [number], {"solver": "agent", place: settings})
    results = read(tmp_path)
    assert "madeup" not in repr(results.to_arrow().to_pylist())
    assert [row.estimate for row in compare(results).benchmarks[0].models] == [0.5]


def test_lightevals_splits_number_their_items_alike(tmp_path):
    rows = [
        {"doc": {"id": str(i % 2), "query": f"q{i}"}, "metric": {"em": i // 3}, "model_response": 0}
        for i in range(4)
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "details.parquet")
    [found] = compare(read(tmp_path)).benchmarks[0].models
    assert (found.n_items, found.estimate) == (4, 0.25)


@pytest.mark.parametrize(
    ("group", "schema", "expected"),
    [
        ("wmt_14", None, 0.1),
        ("narrative_qa", None, 0.2),
        ("lex_glue", None, 0.4),
        ("new", "own", 0.3),
    ],
)
def test_helms_main_metric_is_its_groups(save, tmp_path, group, schema, expected):
    means = {"f1_score": 0.2, "bleu_4": 0.1, "own": 0.3, "classification_macro_f1": 0.4}
    stats = [
        {"name": {"name": k, "split": "test"}, "count": 1, "mean": v} for k, v in means.items()
    ]
    save("run/run_spec.json", {"name": "t", "adapter_spec": {"model": "m"}, "groups": [group]})
    save("run/per_instance_stats.json", [{"instance_id": "a", "stats": stats[:3]}])
    save("run/stats.json", stats)
    save("schema.json", {"run_groups": [{"name": group, "environment": {"main_name": schema}}]})
    assert figures(tmp_path / "run") == {"t": [("m", expected)]}


@pytest.mark.parametrize(("says_if_valid", "mean"), [(False, 2 / 4), (True, 2 / 3)])
def test_harbor(save, tmp_path, says_if_valid, mean):
    for number, (task, reward) in enumerate([("x", 1), ("x", 1), ("y", 0), ("y", None)]):
        trial = {"task_name": task, "trial_name": f"{task}__{number}", "source": "t"}
        trial["agent_info"] = {"name": "agent", "model_info": {"name": "m"}}
        trial["verifier_result"] = None if reward is None else {"rewards": {"reward": reward}}
        trial |= {"reward_valid": reward is not None} if says_if_valid else {}
        save(f"job/{task}__{number}/result.json", trial)
        save(f"job/{task}__{number}/agent/steps.json", [{"item": "a", "score": 9}])
    stats = {"evals": {"agent__m__t": {"metrics": [{"mean": mean}]}}}
    job = save("job/result.json", {"id": "j", "n_total_trials": 4, "stats": stats})
    packed = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "job")
    for source in (job, job.parent, packed, tmp_path / "**/result.json"):
        assert figures(source) == {"t": [("agent + m", round(mean, 6))]}
        assert len(read(source)) == 4
    job.unlink()
    assert figures(job.parent) == {"t": [("agent + m", 0.5)]}


def test_promptfoo_repeats_errors_and_a_provider_listed_twice(save):
    rows = [
        {"promptIdx": column, "testIdx": at, "provider": {"id": "m"}, "prompt": {"label": "{{q}}"}}
        | {"vars": {"q": at % 2}, "success": mark == "+", "failureReason": "+-!".index(mark)}
        for column, marks in enumerate(["+++-", "+-!-"])
        for at, mark in enumerate(marks)
    ]
    providers = [{"id": "m", "config": {"temperature": t, "apiKey": f"k{t}"}} for t in (0, 1)]
    output = {"evalId": "e", "results": {"results": rows[::-1]}, "config": {"providers": providers}}
    expected = [("m (temperature=0)", 0.75), ("m (temperature=1)", 0.25)]
    assert figures(path := save("a.json", output)) == {"promptfoo": expected}
    assert compare(read(path)).benchmarks[0].models[0].n_items == 2
    assert figures(save("a.jsonl", *rows)) == {"promptfoo": [("m", 0.75), ("m (copy=1)", 0.25)]}


@pytest.mark.parametrize(
    "header",
    [
        "Name,Created,Runtime,ID,dropout,train/loss,eval/loss",
        "NAME,CREATED,RUNTIME,ID,DROPOUT,TRAIN/LOSS,EVAL/LOSS",
        "Name,Start Time,Duration,Run ID,dropout,train_loss,val_loss",
        "tags.mlflow.runName,start_time,artifact_uri,run_id,params.loss,metrics.t,metrics.test_loss",
    ],
)
def test_a_table_of_runs_has_a_model_for_each(tmp_path, header):
    rows = ["a,2026-01-01,9,x,0.1,1,2.5", "a,2026-01-01,8,y,0.2,2,2.25", "b,2026-01-01,7,z,0.3,3,2"]
    (path := tmp_path / "runs.csv").write_text("\n".join([header, *rows]))
    assert figures(path) == {"": [("b", 2), ("a (y)", 2.25), ("a (x)", 2.5)]}
    assert len(read(path, columns={"score": header.split(",")[4]})) == 3
    assert figures(path, columns={"model": header.split(",")[0]}) == {"": [("b", 2), ("a", 2.375)]}


def test_records_beside_another_list(save):
    scores = [{"question_id": i, "model": "m", "pass@1": 100 * i} for i in (0, 1)]
    path = save("a.json", {"models": [{"model_name": "m"}], "performances": scores, "dates": [1]})
    assert figures(path) == {"": [("m", 50)]}


def test_names_that_only_look_like_keys_stay_apart():
    names = [
        "Basic Llama-3-8B",
        "Basic Mistral-7B",
        *(f"hf_Llama3InstructFinetuned{x}" for x in "AB"),
    ]
    found = set(read({name: [0, 1] for name in names}).to_arrow()["model"].to_pylist())
    assert len(found) == 4
    assert set(names[:2]) < found
