import json
import math
import warnings

import pytest

from surescore import InputError, SurescoreWarning, compare, read
from surescore._base.files._sources import zipfile

TIME = "2025-01-02T03-04-05.678"


def estimates(results, **options):
    return {row.model: row.estimate for row in compare(results, **options).benchmarks[0].models}


def lm_eval_run(save, accuracy):
    common = {"resps": [], "filter": "none", "metrics": ["acc", "perplexity", "bits_per_byte"]}
    samples = [
        common | {"doc_id": i, "acc": i, "perplexity": -1 - 2 * i, "bits_per_byte": [-4, 3 + 2 * i]}
        for i in range(2)
    ]
    figures = {
        "acc,none": accuracy,
        "perplexity,none": math.e**2,
        "bits_per_byte,none": 1 / math.log(2),
    }
    save(f"m/samples_my_task_{TIME}.jsonl", *samples)
    summary = {"results": {"my_task": figures}, "versions": {}, "model_name": "org/m"}
    return save(f"m/results_{TIME}.json", summary)


def test_lm_eval_samples_give_the_headline_once(save):
    summary = lm_eval_run(save, 0.5)
    for source in (summary, summary.parent, summary.parent / "samples*"):
        results = read(source)
        assert len(results) == 6
        assert estimates(results, metric="perplexity") == {"org/m": pytest.approx(math.e**2)}


def test_a_headline_that_differs_is_the_score(save):
    with pytest.warns(SurescoreWarning) as said:
        results = read(lm_eval_run(save, 0.6))
    assert "my_task acc as 0.6, but its 2 scores give 0.5" in str(said[0].message)
    assert estimates(results) == {"org/m": 0.6}
    assert estimates(results, metric="acc,items") == {"org/m": 0.5}


def test_older_lm_eval_samples(save):
    config = {"model_args": "pretrained=m,revision=step8"}
    save("results.json", {"results": {"piqa": {"acc": 1}}, "versions": {}, "config": config})
    for name, sample in (
        ("pretrained__m_piqa.jsonl", {"doc_id": 0, "doc": {}, "resps": [], "acc": 1}),
        ("piqa_write_out_info.json", {"doc_id": 0, "logit_0": -3, "truth": "a", "acc": "1.0"}),
    ):
        [row] = read(save(name, [sample])).to_arrow().to_pylist()
        assert (row["model"], row["benchmark"], row["metric"]) == ("m@step8", "piqa", "acc")


def test_totals_are_compared_unpaired(save, tmp_path):
    for name, value in (("a", 0.6), ("b", 0.5)):
        figures = {"acc": value, "acc_stderr": 0.02}
        save(f"{name}.json", {"results": {"t": figures}, "versions": {}, "model_name": name})
    with pytest.warns(SurescoreWarning, match="only a total"):
        [pair] = compare(read(tmp_path)).benchmarks[0].pairs
    assert (pair.low, pair.high) == pytest.approx((0.1 - 0.0554, 0.1 + 0.0554), abs=0.001)


def test_inspect_logs(save, tmp_path):
    figures = {"accuracy": {"value": 0.5}, "stderr": {"value": 0, "params": {"cluster": "topic"}}}
    header = {"status": "success", "eval": {"task": "evals/t", "model": "m"}}
    header["results"] = {"scores": [{"name": "judge", "metrics": figures}]}
    samples = [
        {
            "id": i,
            "epoch": 1,
            "metadata": {"topic": i // 2},
            "scores": grade and {"judge": {"value": grade}},
        }
        for i, grade in enumerate(["C", "P", "I", None])
    ]
    with zipfile.ZipFile(tmp_path / "log.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", json.dumps(header))
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
    for path in (tmp_path / "log.eval", save("log.json", header | {"samples": samples})):
        table = read(path).to_arrow().to_pydict()
        assert (table["score"], table["cluster"]) == ([1, 0.5, 0, None], list("0011"))
    with pytest.raises(InputError, match="Inspect file lacks the field 'id'"):
        read(save("bad.json", header | {"samples": [{}]}))


def test_helm_runs_of_two_models_pair_up(save, tmp_path):
    for model, mean in (("a", 1), ("b", 0)):
        stat = {"name": {"name": "exact_match", "split": "test"}, "count": 1, "mean": mean}
        save(
            f"{model}/run_spec.json",
            {"name": f"qa:model={model}", "adapter_spec": {"model": model}},
        )
        save(f"{model}/stats.json", [stat])
        save(f"{model}/per_instance_stats.json", [{"instance_id": "id1", "stats": [stat]}])
    assert estimates(read(tmp_path)) == {"a": 1, "b": 0}


def test_swe_bench_submissions_need_the_benchmarks_size(save, tmp_path):
    save("a/results/results.json", {"resolved": ["x", "y"], "no_generation": [], "no_logs": []})
    save("b/results/results.json", {"resolved": ["y"], "no_generation": ["z"], "no_logs": []})
    for items in (4, list("wxyz")):
        assert estimates(read(tmp_path, benchmark_items=items)) == {"a": 0.5, "b": 0.25}
    for items, message in ((None, "--benchmark-items"), (2, "3 instances"), (["x"], "not among")):
        with pytest.raises(InputError, match=message):
            read(tmp_path, benchmark_items=items)


def test_swe_bench_reports_count_every_instance(save):
    report = {
        "resolved_ids": ["x"],
        "unresolved_ids": ["y"],
        "empty_patch_ids": ["z"],
        "error_ids": ["w"],
    }
    path = save("m.json", report)
    assert estimates(read(path)) == {"m": 0.25}
    assert (
        "1 item did not run or got no score, and counted as wrong"
        in compare(read(path)).warnings[0]
    )
    assert estimates(read(path, failures="omit")) == {"m": pytest.approx(1 / 3)}


def test_tau_bench(save):
    trials = [{"task_id": 0, "trial": i, "reward": i, "traj": []} for i in range(2)]
    assert estimates(read(save("m-retail.json", trials))) == {"m": 0.5}
    info = {"agent_info": {"llm": "n"}, "environment_info": {"domain_name": "retail"}}
    simulations = [{"task_id": "0", "trial": 0, "reward_info": {"reward": 1.0}}]
    assert estimates(read(save("two.json", {"info": info, "simulations": simulations}))) == {"n": 1}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("inspect", {"anthropic/claude-sonnet-4-0": 1, "ollama/qwen2.5:0.5b": 1 / 3}),
        ("helm", {"openai/gpt2": 1 / 9}),
        ("swe-bench", {"gpt-5": 0.65, "gpt-5-mini": 0.598, "sonnet-4": 0.648, "sonnet-4-5": 0.706}),
        ("battles/alpaca*", {"alpaca-7b": 0.025915, "gpt4_1106_preview": 0.974085}),
    ],
)
def test_real_files_give_their_published_figures(shared_data, path, expected):
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert estimates(read(shared_data / path)) == pytest.approx(expected, abs=1e-6)
    assert not any("the harness reports" in str(warning.message) for warning in caught)


def test_real_tau_bench_trials(shared_data):
    rows = compare(read(shared_data / "tau-bench")).benchmarks[0].attempts
    assert [row.pass_hat_k.estimate for row in rows] == pytest.approx(
        [0.42, 0.273, 0.22, 0.2], abs=5e-4
    )


def test_real_battles(shared_data):
    battles = read(shared_data / "battles" / "llmfao.csv")
    assert (len(battles), len(battles.models)) == (8931, 59)


def lm_eval_shots(save, model, shots, name="results"):
    time = f"{TIME}{shots}"
    save(f"{model}/samples_t_{time}.jsonl", {"doc_id": 0, "resps": [], "acc": shots / 5})
    summary = {"results": {"t": {}}, "versions": {}, "model_name": model, "n-shot": {"t": shots}}
    return save(f"{model}/{name}_{time}.json", summary)


def test_lm_eval_runs_with_other_shots_are_not_repeats(save, tmp_path):
    lm_eval_shots(save, "a", 0)
    lm_eval_shots(save, "b", 5)
    with pytest.warns(SurescoreWarning, match=r"not run alike, such as a \(shots=0\) and b"):
        assert estimates(read(tmp_path)) == {"a": 0, "b": 1}
    lm_eval_shots(save, "a", 5)
    with pytest.warns(SurescoreWarning, match="kept apart"):
        results = read(tmp_path)
    assert estimates(results) == {"a (shots=0)": 0, "a (shots=5)": 1, "b": 1}
    assert not any("setup" in name for name in results.to_arrow().column_names)


def test_lm_eval_results_under_a_name_of_the_users_choosing(save):
    summary = lm_eval_shots(save, "m", 5, name="mine")
    for source in (summary, summary.parent, summary.parent / "samples*"):
        assert read(source).to_arrow().select(["model", "item"]).to_pylist() == [
            {"model": "m", "item": "0"}
        ]


@pytest.mark.parametrize(
    ("questions", "expected"),
    [
        ("xx", [("t", "m (level=0)"), ("t", "m (level=1)")]),
        ("xy", [("t (level=0)", "m"), ("t (level=1)", "m")]),
    ],
)
def test_inspect_task_arguments_tell_models_or_benchmarks_apart(save, questions, expected):
    logs = []
    for level, question in enumerate(questions):
        spec = {"task": "t", "model": "m", "task_args": {"level": level, "same": 1}}
        message = {"id": level, "role": "user", "content": question}
        # In the first version of the format.
        log = {"status": "success", "eval": spec, "results": {"scorer": {"name": "match"}}}
        log["samples"] = [{"id": 1, "input": [message], "score": {"value": "C"}}]
        logs.append(save(f"{level}.json", log))
    with pytest.warns(SurescoreWarning, match="settings"):
        rows = read(logs).to_arrow().to_pylist()
    assert [(row["benchmark"], row["model"]) for row in rows] == expected
    assert {row["metric"] for row in rows} == {"match"}


def test_swe_bench_predictions_outside_the_run_are_not_failures(save):
    report = {"resolved_ids": ["x"], "unresolved_ids": ["y"], "submitted_ids": list("wxyz")}
    assert estimates(read(save("m.json", report))) == {"m": 0.5}
    with pytest.warns(SurescoreWarning, match="may be too high"):
        assert estimates(read(save("n/x/report.json", {"x": {"resolved": True}}))) == {"n": 1}


def test_tau_bench_domains_stay_apart_under_the_harnesss_own_file_names(save, tmp_path):
    for time, policy in enumerate(["# Airline Agent Policy\n", "# Retail agent policy\n"]):
        trial = {"task_id": 0, "reward": 1, "traj": [{"role": "system", "content": policy}]}
        save(f"react-m-0.0_range_0--1_user-u-llm_{time}.json", [trial])
    names = [one.benchmark for one in compare(read(tmp_path)).benchmarks]
    assert names == ["tau-bench airline", "tau-bench retail"]


def test_alpaca_eval_annotations_that_failed_are_unjudged(save):
    rows = [{"generator_1": "a", "generator_2": "b", "preference": p} for p in (1, 0, 1.75, -1)]
    assert read(save("a.json", rows)).to_arrow()["outcome"].to_pylist() == [1, 0.5, 0.25, None]
