"""What trainers take is scored as they score it: token ids, conversations and datasets."""

import copy
import gzip
import itertools
import json
import lzma
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers

import surescore
from surescore import InputError, SurescoreWarning, Task
from surescore._base.files import _json_stream
from surescore.scoring import _chunks
from tiny_models import (
    BOS,
    CORPUS,
    EOS,
    QUESTIONS,
    column,
    encode,
    tiny_model,
    tiny_tokenizer,
    token_logprobs,
)

MODEL = tiny_model("llama")
CHAT = [
    {"role": "user", "content": "Who barks?"},
    {"role": "assistant", "content": "A dog"},
    {"role": "user", "content": "Who purrs?"},
    {"role": "assistant", "content": "The cat"},
]


def score(task, template=None, **options):
    tokenizer = copy.copy(tiny_tokenizer())
    tokenizer.chat_template = template or tokenizer.chat_template
    return surescore.score(MODEL, task, **{"tokenizer": tokenizer, "per_token": True} | options)


def estimate(results, metric=None):
    return surescore.compare(results, metric=metric).benchmarks[0].models[0].estimate


def labelled(seed):
    rng = np.random.default_rng(seed)
    ids = rng.integers(2, 300, rng.integers(8, 30))
    return {"input_ids": ids.tolist(), "labels": np.where(rng.random(len(ids)) < 0.5, ids, -100)}


def test_the_loss_is_trainers(tmp_path):
    datasets = pytest.importorskip("datasets")
    data = datasets.Dataset.from_list([labelled(seed) for seed in range(7)])
    trainer = transformers.Trainer(
        tiny_model("llama"),
        transformers.TrainingArguments(tmp_path, use_cpu=True, per_device_eval_batch_size=8),
        data_collator=transformers.DataCollatorForSeq2Seq(tiny_tokenizer()),
    )
    expected = trainer.evaluate(data)["eval_loss"]
    data.save_to_disk(tmp_path / "saved")
    sources = [data, data.with_format("torch"), data.to_iterable_dataset(), tmp_path / "saved"]
    for source in [*sources, data.to_pandas()]:
        assert estimate(surescore.score(MODEL, source)) == pytest.approx(expected, rel=1e-5)
    with pytest.raises(InputError, match=r"has the splits \['test'\]"):
        Task(datasets.DatasetDict(test=data))


def test_padding_masks_packing_and_other_labels():
    first, second = [5, 6, 7, 8], [9, 10, 11]
    records = [
        {"input_ids": first},
        {"input_ids": [EOS, *first, EOS], "attention_mask": [0, 1, 1, 1, 1, 0]},
        {"input_ids": first, "completion_mask": [0, 0, 1, 1]},
        {"input_ids": first + second, "position_ids": [0, 1, 2, 3, 0, 1, 2]},
        {"input_ids": first + second, "seq_lengths": [4, 3]},
        {"input_ids": first, "labels": [-100, -100, -100, 99]},
    ]
    a, b = (token_logprobs(MODEL, ids[:1], ids[1:]) for ids in (first, second))
    other = token_logprobs(MODEL, first[:3], [99])
    expected = [a.sum(), a.sum(), a[1:].sum(), a.sum() + b.sum(), a.sum() + b.sum(), other.sum()]
    results = surescore.score(MODEL, records)
    assert column(results, metric="logprob") == pytest.approx(expected, abs=1e-4)
    assert column(results, "weight", "loss") == [3, 3, 2, 5, 5, 1]


def test_a_long_sequence_is_scored_in_windows():
    record = labelled(1)
    with pytest.warns(SurescoreWarning, match="scored in windows"):
        results = score([record], max_length=6)
    assert column(results, "token_ids") == [[one for one in record["labels"][1:] if one >= 0]]
    with pytest.raises(InputError, match="record 1: the item does not fit"):
        score([record], max_length=6, truncation="error")


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"input_ids": [1.5, 2]}, "input_ids must be a list of whole numbers"),
        ({"input_ids": [[1], [2, 3]]}, "input_ids must be a list of whole numbers"),
        ({"input_ids": [1, 2], "labels": [1]}, "1 labels for 2 input_ids"),
        ({"input_ids": [1, -100]}, "a token is negative"),
        ({"input_ids": [1, 2], "labels": [1, 999]}, "does not fit the model"),
        ({"messages": "hello"}, "the messages are not a list"),
        ({"messages": [{"content": "a"}]}, "needs a role"),
        ({"messages": [{"role": "user", "text": "a"}]}, "has no 'content'"),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}]}, "more than text"),
    ],
)
def test_bad_records_are_refused(record, message):
    with pytest.raises(InputError, match=message):
        score([record])


def assert_scores_pieces(results, *pieces):
    """The `pieces` of the conversation are unscored and scored in turn."""
    tokens, expected = [], []
    for context, turn in zip(pieces[::2], pieces[1::2], strict=True):
        tokens += encode(context)
        expected += list(token_logprobs(MODEL, tokens, encode(turn)))
        tokens += encode(turn)
    np.testing.assert_allclose(column(results, "token_logprobs")[0], expected, atol=1e-4)


ASKED = ("<s>[user]\nWho barks?</s>[assistant]\n", "[user]\nWho purrs?</s>[assistant]\n")


def test_each_assistant_turn_is_scored_with_its_end():
    speakers = {"user": "human", "assistant": "gpt"}
    shared = [{"from": speakers[one["role"]], "value": one["content"]} for one in CHAT]
    for record in ({"messages": CHAT}, {"messages": json.dumps(CHAT)}, {"conversations": shared}):
        results = score([record])
        assert_scores_pieces(results, ASKED[0], "A dog</s>", ASKED[1], "The cat</s>")
    assert list(results.metrics)[:2] == ["loss", "logprob"]
    assert column(results, "weight", "bits_per_byte") == [len("A dogThe cat")]
    completed = score([{"prompt": CHAT[:3], "completion": CHAT[3:]}])
    assert_scores_pieces(completed, f"{ASKED[0]}A dog</s>{ASKED[1]}", "The cat</s>")


def test_a_template_that_marks_its_turns_is_followed():
    template = (
        "<s>{% for m in messages %}[{{ m.role }}]\n{% if m.role == 'assistant' %}{% generation %}"
        "{{ m.content }}</s>{% endgeneration %}{% else %}{{ m.content }}</s>{% endif %}!"
        "{% endfor %}{% if add_generation_prompt %}{{ '[assistant]\n' }}{% endif %}"
    )
    asked = [text.replace("</s>", "</s>!") for text in ASKED]
    results = score([{"messages": CHAT}], template)
    assert_scores_pieces(results, asked[0], "A dog</s>", "!" + asked[1], "The cat</s>")


THINKING = (
    "<s>{% for m in messages %}[{{ m.role }}]\n{% if m.role == 'assistant' and loop.last %}"
    "(hm){% endif %}{{ m.content }}</s>{% endfor %}{% if add_generation_prompt %}"
    "{{ '[assistant]\n' }}{% if enable_thinking is false %}(hm){% endif %}{% endif %}"
)


def test_a_template_that_rewrites_earlier_turns_and_takes_options():
    results = score([{"messages": CHAT}], THINKING)
    assert_scores_pieces(results, ASKED[0], "A dog</s>", ASKED[1], "(hm)The cat</s>")
    options = {"chat_template_kwargs": {"enable_thinking": False}}
    for results in (
        score([{"messages": CHAT}], THINKING, **options),
        score([{"messages": CHAT} | options], THINKING),
    ):
        assert_scores_pieces(results, ASKED[0], "A dog</s>", ASKED[1] + "(hm)", "The cat</s>")


@pytest.mark.parametrize(
    ("opened", "written", "expected"),
    [
        ("<think>\n", "", "<think>\n\n</think>\n\n"),  # As in DeepSeek-R1.
        ("<think>\n", "<think></think>", "<think></think>"),  # Nemotron
        ("<think>", "</think>", "</think>"),  # GLM
        ("", "<final>", "<final>"),  # gpt-oss
        ("", " ", ""),
    ],
)
def test_an_answer_is_scored_after_the_thought(opened, written, expected):
    template = THINKING.replace("(hm)", written, 1).replace("(hm)", "{{ opened }}")
    options = {"chat_template_kwargs": {"enable_thinking": False, "opened": opened}}
    asked = {"question": "Who barks?", "choices": ["A dog", "The cat"], "answer": 0}
    results = score(Task([asked], chat=True), template, **options)
    assert_scores_pieces(results, ASKED[0] + expected, "A dog")
    if expected:
        pair = {"context": "Who barks?", "continuation": "A dog"}
        results = score(Task([pair], chat=True), template, **options)
        assert_scores_pieces(results, ASKED[0] + expected, "A dog</s>")


@pytest.mark.parametrize(("field", "system"), [("system", None), ("mood", "{mood}")])
def test_each_row_can_have_its_own_system_prompt(field, system):
    pair = {"context": "Who barks?", "continuation": "A dog", field: "Be {brief}."}
    for record, chat in ((pair, True), ({"messages": CHAT[:2], field: "Be {brief}."}, False)):
        results = score(Task([record], chat=chat, system=system))
        assert_scores_pieces(results, "<s>[system]\nBe {brief}.</s>" + ASKED[0][3:], "A dog</s>")
    with pytest.raises(InputError, match="record 1: the field 'sytem' of the system prompt"):
        Task([pair], system="{sytem}")


def test_an_empty_response_is_one_missing_score():
    silent = [CHAT[0], {"role": "assistant", "content": ""}]
    for good, *empty in (
        [{"context": "A", "continuation": text} for text in ("cat", "", None)],
        [{"messages": messages} for messages in (CHAT, silent, CHAT[:1])],
        [{"input_ids": [4, 5]}, {"input_ids": [4, 5], "labels": [-100] * 2}, {"input_ids": []}],
    ):
        with pytest.warns(SurescoreWarning, match="2 of 3 items have no score, because their resp"):
            results = score([good, *empty])
        assert [found is None for found in column(results)] == [False, True, True]


def test_own_columns_ride_along_to_be_groups_and_clusters(tmp_path):
    records = [
        {
            "text": text,
            "meta": {"book": n // 2},
            "source": "ab"[n % 2],
            "score": 9,
            "html": "x" * 999,
        }
        for n, text in enumerate(CORPUS * 4)
    ]
    results = score(records, output=tmp_path / "out.parquet")
    assert column(results, "task_score") == [9] * 12
    assert not {"html", "text"}.intersection(results.to_arrow().column_names)
    again = surescore.read(
        tmp_path / "out.parquet", columns={"group": "source", "cluster": "meta.book"}
    )
    assert column(again, "group") == ["a", "b"] * 6
    assert column(again, "cluster")[:4] == ["0", "0", "1", "1"]
    assert again.metrics == results.metrics


def test_limit_takes_no_more_from_a_generator_than_it_needs():
    numbers = itertools.count()
    assert len(Task((f"text {n}" if n else " " for n in numbers), limit=3)) == 3
    assert next(numbers) == 4
    assert len(Task(itertools.cycle(QUESTIONS), limit=8)) == 8


def test_a_stream_scores_as_a_list_does(tmp_path, monkeypatch):
    records = [{"text": f"{n} {text}", "part": n % 3} for n, text in enumerate(CORPUS * 6)]
    lines = "".join(json.dumps(record) + "\r\n" for record in records).encode("utf-8-sig")
    (tmp_path / "task.jsonl.gz").write_bytes(gzip.compress(lines))
    (tmp_path / "task.jsonl.xz").write_bytes(lzma.compress(lines))
    (tmp_path / "task.txt").write_text("\n\n".join(record["text"] for record in records))
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "task.parquet")
    expected = score(records)
    monkeypatch.setattr(_chunks, "_CHUNK_SIZE", 700)
    monkeypatch.setattr(_json_stream, "PIECE_BYTES", 200)
    for source in (iter(records), *tmp_path.iterdir()):
        calls = []
        found = score(Task(source), progress=lambda *call, calls=calls: calls.append(call))
        assert column(found) == pytest.approx(column(expected), abs=1e-3)
        assert column(found, "item") == column(expected, "item")
        digests = {one.provenance[0]["task"]["tokens_sha256"] for one in (found, expected)}
        assert len(digests) == 1
        assert calls[-1][0] == calls[-1][1]
    (tmp_path / "bad.jsonl").write_bytes(lines + b'{"text": ')
    with pytest.raises(InputError, match=r"bad\.jsonl, line 19: invalid JSON"):
        Task(tmp_path / "bad.jsonl")


def test_a_streams_memory_does_not_grow_with_its_tokens(monkeypatch):
    monkeypatch.setattr(_chunks, "_CHUNK_SIZE", 2**17)
    model = surescore.ModuleAdapter(
        torch.nn.Embedding(4, 4), encode=list, start_token=BOS, max_length=2**13
    )

    def peak(count):
        tracemalloc.start()
        surescore.score(model, ({"input_ids": np.arange(2**13) % 4} for _ in range(count)))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(100) < 1.5 * peak(10)


def test_show_marks_the_scored_tokens(capsys):
    score([{"messages": CHAT}], show=True)
    assert f"{ASKED[0]}⟦A dog</s>⟧{ASKED[1]}⟦The cat</s>⟧" in capsys.readouterr().out
    score(QUESTIONS, show=True)
    assert "Which animal barks?⟦ the cat⟧\n...⟦ the dog⟧" in capsys.readouterr().out
    surescore.score(MODEL, [{"input_ids": [4, 5, 6], "labels": [-100, 5, -100]}], show=True)
    assert "1 token scored, within ⟦ ⟧\n 4⟦ 5⟧ 6" in capsys.readouterr().out
    with pytest.warns(surescore.SurescoreWarning, match="response is empty"):
        score([{"messages": CHAT}, {"messages": CHAT[:1]}], show=True)
    assert "item 1: not scored, since it is empty" in capsys.readouterr().out


def test_the_interval_of_a_loss_stays_above_zero():
    rows = [{"input_ids": [4, 5]}, {"input_ids": [9, 7, 30, 2]}]
    found = surescore.compare(surescore.score(MODEL, rows), confidence_level=0.999)
    assert found.benchmarks[0].models[0].low == 0
