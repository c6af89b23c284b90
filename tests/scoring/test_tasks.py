"""Reading tasks, writing their prompts, and the metrics of multiple choice."""

import csv
import gzip
import json
import math

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import surescore
from surescore import InputError, ModuleAdapter, SurescoreWarning, Task
from tiny_models import QUESTIONS, column


class Unigram(torch.nn.Module):
    """Gives each byte a fixed probability, whatever came before."""

    def __init__(self, **probabilities):
        super().__init__()
        self.logits = torch.full(
            (256,), (1 - sum(probabilities.values())) / (256 - len(probabilities))
        )
        for letter, probability in probabilities.items():
            self.logits[ord(letter)] = probability

    def forward(self, ids):
        return self.logits.log().expand(*ids.shape, -1)


def score(task, module=None, seen=None):
    def encode(text):
        if seen is not None:
            seen.append(text)
        return list(text.encode())

    adapter = ModuleAdapter(module or Unigram(a=0.3), encode=encode, start_token=0, max_length=999)
    return surescore.score(adapter, task)


def texts_of(source, **options):
    """Every text that is tokenised: each context, and then it with each continuation."""
    seen = []
    score(Task(source, **options), seen=seen)
    return seen


def contexts_of(source, **options):
    texts = texts_of(source, **options)
    contexts = texts[:1]
    for text in texts:
        if not text.startswith(contexts[-1]):
            contexts.append(text)
    return contexts


def metrics_of(results):
    return {name: column(results, metric=name)[0] for name in results.metrics}


def test_the_metrics_of_a_question_by_hand():
    task = Task([{"question": "?", "choices": ["a", "b", "c"], "answer": 0}], delimiter="")
    assert metrics_of(score(task, Unigram(a=0.2, b=0.1, c=0.1))) == pytest.approx(
        {
            "acc": 1,
            "acc_norm": 1,
            "acc_bytes": 1,
            "logprob": math.log(0.2),
            "choice_prob": 0.5,
            "margin": math.log(2),
            "brier": 0.5**2 + 2 * 0.25**2,
        },
        abs=1e-5,
    )


@pytest.mark.parametrize(("answer", "winner"), [(0, "acc"), (1, "acc_norm"), (2, "acc_bytes")])
def test_each_normalisation_picks_its_own_winner(answer, winner):
    model = Unigram(**{"a": 0.1, "b": 0.2, "\xc3": 0.3, "\xa9": 0.3})
    task = Task([{"question": "?", "choices": ["a", "bb", "é"], "answer": answer}], delimiter="")
    found = metrics_of(score(task, model))
    assert [name for name in ("acc", "acc_norm", "acc_bytes") if found[name]] == [winner]


def test_pmi_discounts_what_is_likely_without_the_question():
    bigram = torch.nn.Embedding(256, 256, _weight=torch.zeros(256, 256), _freeze=True)
    bigram.weight[:, ord("a")] = 5
    bigram.weight[ord("?"), ord("b")] = 2
    task = Task([{"question": "?", "choices": ["a", "b"], "answer": 1}], delimiter="", pmi=True)
    found = metrics_of(score(task, bigram))
    assert (found["acc"], found["acc_pmi"]) == (0, 1)


def write_csv(path, rows, **options):
    with path.open("w", newline="", encoding=options.pop("encoding", "utf-8")) as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def test_every_source_gives_the_same_table(tmp_path):
    lines = "\n".join(map(json.dumps, QUESTIONS))
    (tmp_path / "q.jsonl").write_text(lines)
    (tmp_path / "q.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    (tmp_path / "q.json").write_text(json.dumps(QUESTIONS, indent=1))
    pq.write_table(pa.Table.from_pylist(QUESTIONS), tmp_path / "q.parquet")
    write_csv(tmp_path / "q.csv", QUESTIONS)
    capitals = [{name.title(): value for name, value in q.items()} for q in QUESTIONS]
    write_csv(tmp_path / "q.tsv", capitals, delimiter="\t", encoding="utf-16")
    objects = [iter(QUESTIONS), pd.DataFrame(QUESTIONS), pa.Table.from_pylist(QUESTIONS)]
    expected = score(Task(QUESTIONS, name="q")).to_arrow()
    for task in [*tmp_path.iterdir(), *(Task(source, name="q") for source in objects)]:
        assert score(task).to_arrow().equals(expected), task


def test_fields_can_be_mapped_nested_or_spread_over_columns(tmp_path):
    expected = score(QUESTIONS).to_arrow()
    nested = [
        {"q": {"stem": q["question"], "all": q["choices"]}, "key": q["choices"][q["answer"]]}
        for q in QUESTIONS
    ]
    fields = {"question": "q.stem", "choices": "q.all", "answer": "key"}
    assert score(Task(nested, fields=fields)).to_arrow().equals(expected)
    wide = [
        {"query": q["question"], "gold": "ABCD"[q["answer"]]}
        | dict(zip("ABCD", [*q["choices"], "", ""], strict=False))
        for q in QUESTIONS
    ]
    task = Task(write_csv(tmp_path / "task.csv", wide), fields={"choices": list("ABCD")})
    assert score(task).to_arrow().equals(expected)


def test_answers_are_read_in_one_way_throughout():
    def second_answer(*answers):
        records = [{"question": "?", "choices": ["1", "0", "7"], "answer": a} for a in answers]
        return texts_of(records, shots=1, limit=1)[0].split()[1]

    assert second_answer("2", "0") == "1"  # Indices.
    assert second_answer(1, 0) == "1"
    with pytest.warns(SurescoreWarning, match="read as the choices' indices.*their texts"):
        assert second_answer("1", "0") == "1"
    assert second_answer("7", "0") == "0"  # Texts, since there is no choice at index 7.


def test_text_files_split_into_paragraphs_lines_or_not_at_all(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_bytes(b"\xef\xbb\xbfone, two\r\nthree\r\n \r\n\r\nfour\r\n")
    assert texts_of(path) == ["one, two\nthree", "four"]
    assert texts_of(path, split="line") == ["one, two", "three", "four"]
    assert texts_of(path, split="file") == ["one, two\nthree\n \n\nfour\n"]
    assert set(column(score(path), "benchmark")) == {"notes"}


def test_ids_clusters_and_groups_ride_along_and_blank_documents_are_counted():
    records = [
        {"id": 7, "text": "one", "book": "x", "group": "g"},
        {"id": 8, "text": " ", "book": "x"},
        {"id": 9, "text": "two", "book": "y"},
    ]
    with pytest.warns(SurescoreWarning, match="1 blank"):
        results = score(Task(records, fields={"cluster": "book"}))
    found = [column(results, name) for name in ("item", "cluster", "group")]
    assert found == [["7", "9"], ["x", "y"], ["g", None]]


def test_a_role_can_be_left_unused():
    records = [{"id": 1, "text": "one", "choices": "?"}, {"id": 1, "text": "two", "choices": "?"}]
    assert column(score(Task(records, fields={"id": None, "choices": None})), "item") == ["0", "1"]


def test_published_task_files_need_no_mapping(shared_data):
    tasks = [Task(path) for path in sorted((shared_data / "tasks").glob("*.jsonl"))]
    assert [(task.name, task.kind, len(task)) for task in tasks] == [
        ("arc_easy", "multiple_choice", 2376),
        ("gsm8k", "generation", 300),
        ("lambada_openai", "continuation", 5153),
        ("piqa", "multiple_choice", 1838),
    ]


def test_the_hash_follows_the_content_and_not_the_format():
    plain = column(score(QUESTIONS), "item_hash")
    assert column(score(Task(QUESTIONS, template="Q: {question}")), "item_hash") == plain
    changed = column(score([QUESTIONS[0] | {"answer": 1}, *QUESTIONS[1:]]), "item_hash")
    assert [a == b for a, b in zip(plain, changed, strict=True)] == [False] + [True] * 5


def test_the_hash_covers_a_question_that_only_the_template_names():
    records = [{"goal": goal, "choices": ["yes", "no"], "answer": 0} for goal in ("up", "down")]
    task = Task(records, template="{goal}?", shots=1)
    assert len(set(column(score(task), "item_hash"))) == 2


SUM = {"question": "{2} + 2?", "choices": ["three", "four"], "answer": 1, "topic": "Maths"}


def test_templates():
    assert texts_of([SUM]) == ["{2} + 2?", "{2} + 2? three", "{2} + 2? four"]
    found = texts_of([SUM], template="On {topic} {{x}}: {question}", case="upper", delimiter="\n")
    assert found[2] == "ON Maths {X}: {2} + 2?\nfour"
    assert texts_of([SUM], letters=True)[2] == "{2} + 2?\nA. three\nB. four\nAnswer: B"


def test_shuffled_choices_keep_their_letters():
    found = {texts_of([SUM], letters=True, shuffle_choices=True, seed=s)[2] for s in range(8)}
    assert found == {
        "{2} + 2?\nA. three\nB. four\nAnswer: B",
        "{2} + 2?\nA. four\nB. three\nAnswer: A",
    }


def test_shots_are_seeded_fixed_and_never_the_item_itself():
    solved = {f"{q['question']} {q['choices'][q['answer']]}" for q in QUESTIONS}

    def shots(**options):
        blocks = [text.split("\n\n") for text in contexts_of(QUESTIONS, shots=2, **options)]
        for *examples, question in blocks:
            assert len(solved.intersection(examples)) == 2
            assert not any(example.startswith(question) for example in examples)
        return [tuple(block[:-1]) for block in blocks]

    assert shots(seed=1) == shots(seed=1) != shots(seed=2)
    assert max(map(shots().count, shots())) == len(QUESTIONS) - 2
    assert shots(limit=2) == shots()[:2]
    assert len(set(shots(redraw_shots=True))) > 3


def test_an_item_in_another_form_is_not_its_own_example():
    item, other = QUESTIONS[:2]
    turned = item | {"choices": item["choices"][::-1], "answer": 1 - item["answer"]}
    shouted = item | {"question": item["question"].upper() + " "}
    [context] = contexts_of([item], examples=[turned, shouted, other], shots=1)
    assert context.startswith(other["question"])
    with pytest.raises(InputError, match="only 1 examples besides"):
        contexts_of([item], examples=[turned, shouted, other], shots=2)


def test_named_variants_fill_the_variant_column():
    variants = {"plain": {}, "line": {"delimiter": "a"}}
    results = score(Task(QUESTIONS, variants=variants))
    assert column(results, "variant") == ["plain"] * 6 + ["line"] * 6
    alone = [column(score(Task(QUESTIONS, **o)), metric="logprob") for o in variants.values()]
    assert column(results, metric="logprob") == pytest.approx(alone[0] + alone[1])


def test_standard_variants_are_seeded_and_start_with_the_format_as_given():
    def names(seed):
        task = Task(QUESTIONS, limit=1, letters=True, shots=1, variants=20, seed=seed)
        return column(score(task), "variant")

    assert names(0) == names(0) != names(1)
    assert names(0)[0] == "default"
    assert len(set(names(0))) == 20
    for option in ("delimiter", "case", "separator", "seed", "shuffle_choices"):
        assert any(option in name for name in names(0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"answer": 2}, "the answer is 2, and there are 2 choices"),
        ({"answer": -1}, "the answer is -1"),
        ({"answer": None}, "the answer is missing"),
        ({"answer": 0.5}, "the answer is '0.5'"),
        ({"choices": ["one"]}, "the choices must be a list of two or more"),
        ({"choices": "a, b"}, "the choices must be a list"),
        ({"choices": "['a, b' 'c' 'd']"}, "the choices must be a list"),
        ({"choices": ["a", ""]}, "the choice at index 1 is empty"),
        ({"choices": ["a", None]}, "the choice at index 1 is missing"),
        ({"question": None}, "the field 'question' of the template is missing"),
        ({"id": "a"}, "the id 'a' was already used"),
    ],
)
def test_a_bad_record_is_named_by_its_line_before_any_model_is_loaded(tmp_path, change, message):
    path = tmp_path / "bad.jsonl"
    path.write_text(json.dumps(SUM | {"id": "a"}) + "\n\n" + json.dumps(SUM | {"id": "b"} | change))
    with pytest.raises(InputError, match=f"bad.jsonl, line 3: {message}"):
        Task(path)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "no items"),
        ([" "], {}, "blank"),
        (["\ud800"], {}, "surrogate"),
        ([1], {}, "record 1: expected a text or a dict"),
        ({"text": "a"}, {}, "not a dict"),
        ([{"body": "a"}], {}, r"the fields are \['body'\]"),
        ([{"continuation": "a"}], {}, "'context' of the template is missing"),
        ([SUM], {"fields": {"answer": "key"}}, "no field 'key'"),
        ([SUM], {"fields": {"anser": "answer"}}, "each key of fields"),
        ([SUM], {"template": "{question"}, "malformed"),
        ([SUM], {"template": "Q:"}, "names no field"),
        ([SUM], {"template": "{question!r}"}, "only plain"),
        ([SUM], {"template": "{choices}"}, "must be text"),
        ([SUM], {"shuffle_choices": True}, "needs a template that shows the choices"),
        ([SUM], {"shots": 1}, "only 0 examples"),
        ([SUM], {"shots": -1}, "shots must be"),
        ([SUM], {"limit": 0}, "limit must be"),
        ([SUM], {"examples": [SUM]}, "no number of shots"),
        ([SUM], {"shots": 1, "examples": ["a"]}, "its examples are 'documents'"),
        ([SUM], {"variants": 7}, "only 6 standard variants"),
        ([SUM], {"variants": {"a": {"colour": 1}}}, "each option of variant 'a'"),
        (["a"], {"shots": 1}, "take no prompt"),
        (["a"], {"pmi": True}, "multiple-choice"),
    ],
)
def test_bad_tasks_are_refused(source, options, message):
    with pytest.raises(InputError, match=message):
        score(Task(source, **options))


def test_numbers_reach_the_model_as_they_were_written(tmp_path):
    records = [
        {"question": "Half of 4?", "choices": [1, 2], "answer": 1},
        {"question": "Half of 3?", "choices": [1.5, 2.0], "answer": 0},
    ]
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "q.json").write_text(json.dumps(records))
    for path in tmp_path.iterdir():
        assert texts_of(path) == texts_of(records)
    cell = [{"question": "Price?", "choices": "[1.50, 2]", "answer": 0}]
    assert texts_of(cell) == ["Price?", "Price? 1.50", "Price? 2"]


def test_the_output_cannot_replace_the_examples(tmp_path):
    pq.write_table(pa.Table.from_pylist(QUESTIONS), path := tmp_path / "examples.parquet")
    with pytest.raises(InputError, match="would replace"):
        surescore.score("unused", Task(QUESTIONS, shots=1, examples=path), output=path)


def test_a_lost_context_is_not_taken_for_an_empty_one(tmp_path):
    path = tmp_path / "task.jsonl"
    path.write_text('{"context": "a", "continuation": "b"}\n{"contxt": "c", "continuation": "d"}')
    with pytest.raises(InputError, match="line 2: the field 'context'"):
        Task(path)
