"""Each subcommand gives what its function gives."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import surescore
from surescore import audit
from surescore.cli import main
from tiny_models import encode, save_tiny_model, tiny_model, tiny_tokenizer, token_logprobs

RNG = np.random.default_rng(0)
X, P = RNG.normal(size=40), RNG.random(40)
A, B, C = RNG.integers(2, size=(3, 40))
SOME = np.where(np.arange(40) < 20, B, np.nan)
TEXTS = [
    "the cat sat on a mat",
    "a dog ran far away",
    "so it goes on and on",
    "we saw the red sea",
    "one more for luck",
    "not at all the end",
]


@pytest.fixture
def run(tmp_path, capsys):
    def command(*words):
        arguments = []
        for number, word in enumerate(words):
            if isinstance(word, dict):  # As a European spreadsheet saves it.
                table, word = pd.DataFrame(word), tmp_path / f"{number}.csv"
                table.rename(columns=str.title).to_csv(word, sep=";", decimal=",", index=False)
            arguments.append(str(word))
        status = main(["audit", *arguments, "--json", "--html", str(tmp_path / "page.html")])
        output = capsys.readouterr()
        return json.loads(output.out) if status == 0 else (status, output.err)

    return command


ROLES = {"spec": ["p"] * 40, "model": list("pq") * 20, "judge": ["p"] * 40}
CASES = [
    (
        [
            "bias",
            {"verdict": A, "label": B, "cluster": np.arange(40) // 4},
            "--confidence-level=0.8",
        ],
        lambda: audit.judge_bias(A, labels=B, clusters=np.arange(40) // 4, confidence_level=0.8),
    ),
    (
        ["provenance", {"ll": X, "order": P, "reference": A}, "--column", "logprob=ll"],
        lambda: audit.provenance(X, P, reference=A),
    ),
    (
        ["reshuffling", {"logprob": X, "copy": range(40)}, "--owner", "2"],
        lambda: audit.provenance_by_reshuffling(2, X),
    ),
    (
        ["substitution", {"output": TEXTS, "prompt": 1}, {"output": TEXTS[1:], "prompt": 1}],
        lambda: audit.substitution(TEXTS, TEXTS[1:]),
    ),
    (
        ["substitution", {"logprob": X, "prompt": A}, {"logprob": P, "prompt": B}, "--logprobs"],
        lambda: audit.substitution_by_logprobs(X, P, prompts=(A, B)),
    ),
    (
        ["holdout", {"score": A, "item": P}, {"score": B == 1, "item": P}],
        lambda: audit.holdout_gap(A, B),
    ),
    (
        ["calibration", {"correct": A, "confidence": P}, "--bins", 4],
        lambda: audit.calibration(A, P, bins=4),
    ),
    (
        ["agreement", {"verdict": A == 1, "label": SOME, "third": C}, "--rater", "third"],
        lambda: audit.agreement(A, SOME, C),
    ),
    (
        ["agreement", {"verdict": np.array(["A", "b"])[A], "label": np.array(["a", "B"])[B]}],
        lambda: audit.agreement(A, B),
    ),
    (
        ["bias", {"verdict": A, "label": B, "own": 2 * C - 1}],
        lambda: audit.judge_bias(A, labels=B, own=2 * C - 1),
    ),
    (["corrected-score", {"verdict": P, "label": SOME}], lambda: audit.corrected_score(P, SOME)),
    (
        ["abstention", {"uncertainty": P, "correct": P < 0.7}, "--max-error", 0.2, "--rule=scope"],
        lambda: audit.abstention(P, P < 0.7, max_error=0.2, rule="scope"),
    ),
    (
        ["validators", {"a": A, "b": B, "correct": C}, "--stage", "a,b", "--stage", "b"],
        lambda: audit.validators({"a,b": np.c_[A, B], "b": B}, C),
    ),
    (
        ["specification", {"compliant": A, "statement": np.arange(40) // 5, **ROLES}],
        lambda: audit.specification(A, np.arange(40) // 5, **ROLES),
    ),
]


@pytest.mark.parametrize(("words", "expected"), CASES, ids=[words[0] for words, _ in CASES])
def test_tables(run, words, expected):
    assert run(*words) == expected().to_dict()


def test_partition(run, tmp_path):
    tokens = RNG.integers(9, size=(100, 30))
    np.save(tmp_path / "tokens.npy", tokens)
    np.save(tmp_path / "text.npy", tokens[70:])
    words = [
        "partition",
        tmp_path / "index",
        tmp_path / "text.npy",
        "--parts",
        20,
        "--min-length",
        6,
    ]
    built = run(*words, "--build-from", tmp_path / "tokens.npy")
    assert built["p_value"] < 0.01
    assert run(*words) == built
    assert "exists" in run(*words, "--build-from", tmp_path / "tokens.npy")[1]
    assert "not a .npy file" in run("partition", tmp_path / "index", tmp_path / "index")[1]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            {"correct": [1, 0], "confidence": ["0.5", "high"]},
            "line 3: the confidence 'high' is not a number",
        ),
        ({"correct": [1, 0], "confidence": [None, 0.5]}, "line 2: the confidence is missing"),
        ({"correct": [1, 0], "sure": [0.1, 0.5]}, "--column confidence=HEADER"),
    ],
)
def test_bad_tables(run, table, message):
    status, error = run("calibration", table)
    assert status == 2
    assert message in error


def test_audits_that_run_a_model(run, tmp_path):
    save_tiny_model(folder := tmp_path / "model")
    table = {"text": TEXTS, "member": [1, 0] * 3}
    scored = surescore.score(folder, [{"text": text} for text in TEXTS], per_token=True).to_arrow()
    expected = audit.min_k(
        scored["token_logprobs"].drop_null().to_pylist(), members=table["member"]
    )
    assert run("min-k", folder, table)["rows"] == expected.to_dict()["rows"]
    assert 0 < run("exchangeability", folder, table, "--shuffles", 2)["p_value"] <= 1
    found = run(
        "entropy",
        folder,
        table,
        "--prompt-tokens",
        2,
        "--new-tokens",
        2,
        "--temperature",
        0.5,
        "--temperature",
        1,
    )
    assert list(found["measures"]) == ["at temperature 0.5", "at temperature 1"]


def test_measured_losses_are_the_models_own():
    model, ids = tiny_model(), encode(TEXTS[0])
    found = surescore.measure_entropy(
        model, TEXTS[:1], tokenizer=tiny_tokenizer(), prompt_tokens=2, new_tokens=len(ids)
    )
    np.testing.assert_allclose(
        -found["loss"][:-2], token_logprobs(model, ids[:2], ids[2:]), atol=1e-4
    )
    assert np.isnan(found["loss"][-2:]).all()


def test_entropy_check_value():
    """A model of (0.8, 0.2) on a fair coin: 0.5004 - 0.9163."""
    model, (heads, tails) = tiny_model(), (encode(letter)[0] for letter in "qz")
    model.lm_head = torch.nn.Linear(model.lm_head.in_features, model.lm_head.out_features)
    with torch.no_grad():
        model.lm_head.weight.zero_()
        model.lm_head.bias.fill_(-1e4)[[heads, tails]] = torch.tensor([0.8, 0.2]).log()
    options = {
        "tokenizer": tiny_tokenizer(),
        "prompt_tokens": 1,
        "new_tokens": 4,
        "temperatures": [1, 0.5],
    }
    result = audit.entropy_calibration(
        **surescore.measure_entropy(model, ["qqzqz", "zzqqz"], **options)
    )
    assert result.estimate == pytest.approx(-0.4159, abs=1e-4)
    cooled = np.array([16, 1]) / 17
    assert result.measures["at temperature 0.5"].estimate == pytest.approx(
        (0.5 - cooled) @ np.log(cooled), abs=1e-5
    )


def test_verdicts_may_be_words(run):
    words = run("bias", {"verdict": np.where(A, "A", "b"), "label": np.where(B, "model_a", "B")})
    assert words["estimate"] == audit.judge_bias(A, labels=B).estimate
    status, message = run("bias", {"verdict": ["A", "C"], "label": [1, 0]})
    assert status != 0
    assert "line 3: the verdict 'c' is not A, B or tie" in message


def test_a_providers_name_has_no_case(run):
    roles = {"spec": ["Lab"] * 40, "model": ["lab", "Lab"] * 20, "judge": ["LAB"] * 40}
    found = run("specification", {"compliant": A, "statement": B} | roles)
    assert (found["estimate"], len(found["rows"])) == (A.mean(), 1)
