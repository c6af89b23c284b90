"""Tasks in which the model writes, against the model's own `generate`."""

import copy
import itertools
import json

import numpy as np
import pytest
import torch
from scipy import stats

import surescore
from surescore import InputError, SurescoreWarning, Task
from surescore.cli import main
from surescore.scoring._generation._decoder import Decoder
from surescore.scoring._grading import Graded, last_number, majority
from tiny_models import (
    CORPUS,
    EOS,
    QUESTIONS,
    column,
    encode,
    save_tiny_model,
    tiny_model,
    tiny_tokenizer,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*were cut off")

MODEL, OTHER, TOKENIZER = tiny_model("llama"), tiny_model("llama", seed=1), tiny_tokenizer()
ITEMS = [{"question": one["question"], "answer": one["choices"][0]} for one in QUESTIONS]


def score(task, model=MODEL, **options):
    return surescore.score(model, task, tokenizer=TOKENIZER, **options)


def task_of(items=ITEMS, **options):
    return Task(items, **{"grader": "exact", "max_new_tokens": 12} | options)


def generated(model, text, most=12):
    ids = torch.tensor([encode(text)])
    out = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=most)[0]
    return out[1 if model.config.is_encoder_decoder else ids.shape[1] :].tolist()


def written(model, text, most=12):
    return TOKENIZER.decode(generated(model, text, most), skip_special_tokens=True)


@pytest.fixture
def passes(monkeypatch):
    """The rows and the tokens of each decoding pass."""
    seen, advance = [], Decoder.advance
    score(task_of(limit=1))  # The probe makes passes too.

    def spy(self, cache, starts, chunks):
        seen.append((len(chunks), sum(map(len, chunks))))
        return advance(self, cache, starts, chunks)

    monkeypatch.setattr(Decoder, "advance", spy)
    return seen


@pytest.mark.parametrize(
    ("kind", "settings", "rules"),
    [
        ("gpt2", {}, {}),
        ("mistral", {"sliding_window": 4}, {"repetition_penalty": 1.5}),
        ("llama", {}, {"no_repeat_ngram_size": 1}),
        ("bloom", {}, {}),
        ("t5", {"d_kv": 8, "d_ff": 32, "num_decoder_layers": 1, "decoder_start_token_id": 0}, {}),
    ],
)
def test_greedy_responses_are_those_of_generate(kind, settings, rules):
    model = tiny_model(kind, **settings)
    model.generation_config.update(**rules)
    expected = [written(model, one["question"]) for one in ITEMS]
    items = [one | {"answer": f"{text}!"} for one, text in zip(ITEMS, expected, strict=True)]
    right = next(at for at, text in enumerate(expected) if text.strip())
    items[right]["answer"] = ["no", expected[right]]
    results = score(task_of(items), model)
    assert column(results, "response") == expected
    assert column(results, metric="acc") == [at == right for at in range(6)]


def test_rows_leave_and_join_within_the_budget(passes):
    items = [{"question": f"{n} {CORPUS[n % 3][: 5 + n]}", "answer": "a"} for n in range(30)]
    whole = [written(MODEL, f"{CORPUS[0]}\n\n{one['question']}", 20) for one in items]
    task = task_of(items, system=CORPUS[0], stop=["e", "th"], max_new_tokens=20)
    results = score(task, batch_tokens=8)
    expected = [text.split("th")[0].split("e")[0] for text in whole]
    assert column(results, "response") == expected
    lengths = column(results, "response_tokens")
    pairs = zip(column(results, "cut_off"), expected, whole, lengths, strict=True)
    assert all(cut == (text == full and n == 20) for cut, text, full, n in pairs)
    rows = [n for n, _ in passes]
    assert max(rows) <= 8
    assert sum(rows) == sum(lengths)  # No finished row is run.
    assert any(0 < a < b for a, b in itertools.pairwise(rows))


def test_a_response_ends_with_the_models_own_end():
    model = copy.deepcopy(MODEL)
    model.generation_config.eos_token_id = [EOS, generated(MODEL, ITEMS[0]["question"])[3]]
    with pytest.warns(SurescoreWarning, match="of 6 responses were cut off"):
        results = score(task_of(), model)
    lengths = [len(generated(model, one["question"])) for one in ITEMS]
    assert column(results, "response_tokens") == lengths
    assert column(results, "cut_off")[0] is False


def test_chats_and_shots_reach_the_model():
    turns = [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "A dog"}]
    examples = [{"messages": [turns[0] | {"content": "Why?"}], "answer": "So"}]
    results = score(task_of([{"messages": turns}], shots=1, examples=examples))
    prompt = "<s>[user]\nWhy?</s>[assistant]\nSo</s>[user]\nWho?</s>[assistant]\n"
    assert column(results, "response") == [written(MODEL, prompt)]
    results = score(task_of([{"prompt": "Who?", "answer": "x"}], chat=True))
    assert column(results, "response") == [written(MODEL, "<s>[user]\nWho?</s>[assistant]\n")]


def test_a_plain_prompt_stops_before_a_made_up_question(capsys):
    score(task_of(template="Q: {question}\nA:", shots=2), show=True)
    assert r"until '\nQ:' or '\n\n'" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:.*lost the start")
def test_a_long_prompt_leaves_room_for_the_response():
    task, tokens = task_of([{"question": CORPUS[0], "answer": "a"}]), encode(CORPUS[0])
    results = score(task, max_length=20)
    assert column(results, "truncated") == [len(tokens) - 8]
    assert column(results, "response") == [written(MODEL, TOKENIZER.decode(tokens[-8:]))]


def test_noise_follows_the_seed_the_item_and_the_attempt_alone():
    def sample(items, model=MODEL, batch_tokens=None, **options):
        task = task_of(items, **{"temperature": 1.0, "attempts": 3} | options)
        return column(score(task, model, batch_tokens=batch_tokens), "response")

    whole = sample(ITEMS)
    assert len(set(whole)) == 18
    assert sample(ITEMS[4:], batch_tokens=2) == whole[12:]
    assert sample(ITEMS[:1], attempts=2) == whole[:2]
    assert not set(sample(ITEMS, seed=1)) & set(whole)
    slow = copy.deepcopy(MODEL)
    slow.generation_config.min_length = 1  # No effect, but only its own generate follows it.
    assert sample(ITEMS[:2], slow) == whole[:6]


def test_samples_have_the_models_distribution():
    task = task_of(ITEMS[:1], temperature=0.5, attempts=1000, max_new_tokens=1)
    drawn = np.concatenate(column(score(task, per_token=True), "token_ids"))
    logits = MODEL(torch.tensor([encode(ITEMS[0]["question"])])).logits[0, -1].detach()
    chances, tokens = (x.numpy() for x in (logits.double() / 0.5).softmax(0).topk(5))
    counts = [(drawn == token).sum() for token in tokens]
    expected = 1000 * np.append(chances, 1 - chances.sum())
    assert stats.chisquare([*counts, 1000 - sum(counts)], expected).pvalue > 0.001


def test_attempts_give_pass_at_k_and_a_vote():
    options = {"temperature": 0.3, "attempts": 5, "max_new_tokens": 1}
    said = column(score(task_of(ITEMS[:1], **options)), "response")
    results = score(task_of([ITEMS[0], ITEMS[1] | {"answer": said[0]}], **options))
    assert column(results, "run") == list("12345") * 2
    assert column(results, "item", "maj@5") == ["0", "1"]
    last = surescore.compare(results).benchmarks[0].attempts[-1]
    passed = np.reshape(column(results), (2, 5)).any(1).mean()
    assert (last.k, last.pass_at_k.estimate) == (5, passed)
    assert surescore.compare(results, metric="maj@5").benchmarks[0].n_items == 2


@pytest.mark.parametrize(
    ("votes", "expected"),
    [([7, 7, 3], 1), ([3, 7, 3], 0), ([3, 7], 0.5), ([None, None, 7], 1), ([None], 0)],
)
def test_the_majority(votes, expected):
    assert majority([Graded({"acc": (one == 7, None)}, one) for one in votes], "acc") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[("2 + 2 = <<2+2=4>>4\n#### 1,234", 1234), ("It is $18.00.", 18), ("pages 3-4", 4)],
        *[("a loss of -$5", -5), ("x = \N{MINUS SIGN}2.5", -2.5), ("1,2,3", 3), ("is .5", 0.5)],
        *[("3/4 of it", 0.75), (r"\boxed{\frac{1}{2}}", 0.5), ("2e3", 2000), ("none", None)],
        *[("So...7", 7), ("9" * 5000, 10**5000 - 1)],
    ],
    ids=range(13),
)
def test_the_last_number(text, expected):
    assert last_number(text) == expected


def test_a_function_grades_the_response_and_the_item():
    items = [{"prompt": one["question"], "tests": {"n": n}} for n, one in enumerate(ITEMS)]
    results = score(task_of(items, grader=lambda text, item: len(text) + item["tests"]["n"]))
    expected = [len(written(MODEL, one["prompt"])) + n for n, one in enumerate(items)]
    assert column(results, metric="score") == expected


def test_a_function_gets_a_files_numbers_as_numbers(tmp_path):
    (path := tmp_path / "task.jsonl").write_text('{"question": 1.50, "answer": [2.5]}')
    results = score(task_of(path, grader=lambda text, item: item["answer"] == [2.5]))
    assert (column(results), column(results, "response")) == ([1], [written(MODEL, "1.50")])


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        (ITEMS, {"grader": None}, "write each answer with grader="),
        (ITEMS, {"grader": "fuzzy"}, "'exact', 'number' or a function"),
        (ITEMS, {"grader": "number"}, "record 1: the answer 'blue' holds no number"),
        ([*ITEMS, {"question": "?"}], {}, "record 7: the answer is missing"),
        ([{"title": "?", "answer": "a"}], {}, "record 1: the field 'question'"),
        (QUESTIONS, {}, "one of the choices"),
        (QUESTIONS, {"grader": None}, "writes nothing"),
        (ITEMS, {"attempts": 2}, "give a temperature"),
        (ITEMS, {"stop": [""]}, "a stop is empty"),
        (ITEMS, {"max_new_tokens": 256}, "no room for a prompt"),
        (ITEMS, {"grader": lambda text, item: text}, "record 1: the grader must return a number"),
        (ITEMS, {"grader": lambda text, item: 1 / 0}, "record 1: the grader raised ZeroDivision"),
    ],
)
def test_bad_input(items, options, message):
    with pytest.raises(InputError, match=message):
        score(task_of(items, **options))


def test_a_nan_spoils_only_its_own_response():
    model = copy.deepcopy(MODEL)
    with torch.no_grad():
        model.model.embed_tokens.weight[encode("é")[0]] = torch.nan
    items = [*ITEMS[:2], {"question": "Wé ask", "answer": "a"}]
    with pytest.warns(SurescoreWarning, match="1 of 3 responses have no score"):
        results = score(task_of(items, max_new_tokens=3), model)
    expected = [written(model, one["question"], 3) for one in ITEMS[:2]]
    assert column(results, "response") == [*expected, None]


def test_running_out_of_memory_halves_the_batch(monkeypatch):
    expected, advance = column(score(task_of()), "response"), Decoder.advance

    def cramped(self, cache, starts, chunks):
        if len(chunks) > 4:
            raise MemoryError
        return advance(self, cache, starts, chunks)

    monkeypatch.setattr(Decoder, "advance", cramped)
    with pytest.warns(SurescoreWarning, match="memory ran out"):
        assert column(score(task_of(), batch_tokens=8), "response") == expected


def test_an_earlier_models_responses_are_drafts_and_change_nothing(passes):
    task = task_of(ITEMS[:2], max_new_tokens=40)
    alone = [column(score(task, one), "response") for one in (MODEL, OTHER)]
    passes.clear()
    assert column(score(task, {"a": MODEL, "b": MODEL}), "response") == alone[0] * 2
    assert len(passes) < 40 + 20
    assert column(score(task, {"a": MODEL, "b": OTHER}), "response") == alone[0] + alone[1]


def test_a_stopped_run_keeps_its_responses(tmp_path, passes):
    def stop(done, total):
        if done == 4 * 12:
            raise KeyboardInterrupt

    options = {"output": tmp_path / "out.parquet", "batch_tokens": 2}
    with pytest.raises(KeyboardInterrupt):
        score(task_of(), progress=stop, **options)
    with pytest.raises(InputError, match="differs from this one"):
        score(task_of(stop="x"), **options)
    with pytest.raises(InputError, match="the grader raised"):
        score(task_of(grader=lambda text, item: 1 / 0), **options)
    passes.clear()
    results = score(task_of(), **options)
    assert not passes
    assert column(results, "response") == [written(MODEL, one["question"]) for one in ITEMS]


def test_a_race_grades_responses_and_knows_its_grader(tmp_path):
    items = [{"question": f"{n} cats", "answer": written(MODEL, f"{n} cats", 3)} for n in range(40)]
    items = [one for one in items if one["answer"].strip()]
    models, options = {"a": MODEL, "b": OTHER}, {"tokenizer": TOKENIZER, "output": tmp_path / "r"}
    for _ in range(2):
        assert surescore.race(models, task_of(items, max_new_tokens=3), **options).winner == "a"
    with pytest.raises(InputError, match="Choose another output"):
        surescore.race(models, task_of(items, max_new_tokens=4), **options)


def test_the_report_counts_cut_offs_and_shows_responses_as_text():
    rows = {"model": ["a", "a", "b", "b"], "item": [1, 2] * 2, "score": [1, 0, 0, 0]}
    rows |= {"response": ["<b>\nyes", "same", "no", "same"], "cut_off": [False, True, True, True]}
    found = surescore.compare(surescore.Results(rows))
    assert [one.n_cut_off for one in found.benchmarks[0].responses] == [1, 2]
    assert "cut off 3 of 4 responses" in found.report().to_text()
    page = found.report(names={"a": "Ay"}).to_html()
    assert "Item 1, Ay: 1</b><p>&lt;b&gt;\nyes</p>" in page
    assert "<p>same" not in page
    assert "yes" not in json.dumps(found.to_dict())


def test_one_command_takes_questions_and_documents(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tiny_model("m", "llama")
    for name, items in (("written", ITEMS), ("quiz", QUESTIONS)):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, items)))
    (tmp_path / "prose.txt").write_text("\n\n".join(CORPUS))
    (tmp_path / "mine.py").write_text("def length(response, item):\n    return len(response)")
    flags = ["--template", "Q: {question}", "--max-new-tokens", "4", "--grader", "mine.py:length"]
    assert main(["score", "m", "written.jsonl", "quiz.jsonl", "prose.txt", *flags, "-o", "o"]) == 0
    assert "6 responses of 4 tokens on average, 6 cut off" in capsys.readouterr().out
    results = surescore.read("o")
    kinds = [record["task"]["kind"] for record in results.provenance]
    assert kinds == ["generation", "multiple_choice", "documents"]
    assert column(results) == [len(written(MODEL, f"Q: {one['question']}", 4)) for one in ITEMS]
    assert main(["score", "m", "prose.txt", *flags[:2]]) == 2
    assert "prose.txt: documents are scored as they stand" in capsys.readouterr().err
