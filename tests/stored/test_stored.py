"""Files that released versions wrote. Never write one again: a new format gets a new file."""

import contextlib
import json
import math
import pickle
import shutil
import struct
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import surescore
from surescore import InputError, Metric, StreamingBootstrap
from surescore.audit import NgramIndex
from surescore.scoring._journal import Journal

HERE = Path(__file__).parent

COLUMNS = {
    "model": ["small", "small", "größer", "größer"],
    "item": ["007", "x", "007", "(all items)"],
    "score": [1.0, 96.5, None, 2.25],
    "benchmark": ["quiz", "prose", "quiz", "prose"],
    "metric": ["acc", "bits_per_byte", "acc", "perplexity"],
    "run": ["0", "1", "0", None],
    "variant": ["plain", None, "loud", None],
    "cluster": ["c1", "c2", "c1", None],
    "group": ["easy", None, "easy", None],
    "item_hash": ["ab12", "cd34", "ab12", None],
    "weight": [None, 80.0, None, 1.0],
    "cost": [0.125, None, 0.5, None],
    "step": [1000, 1000, 2**40, None],
    "stderr": [None, None, None, 0.03],
    "n_items": [None, None, None, 500],
    "token_logprobs": [[-0.5, -2.0], [], None, None],
}
METRICS = {
    "acc": Metric(higher_is_better=True, aggregate="mean", transform=None),
    "bits_per_byte": Metric(higher_is_better=False, aggregate="ratio", transform=None),
    "perplexity": Metric(higher_is_better=False, aggregate="ratio", transform="exp"),
}
PROVENANCE = [{"dtype": "float32", "settings": {"stride": None, "shots": [0, 5]}}, {"note": "é"}]
BATTLES = {
    "model_a": ["x", "y", "x", "z"],
    "model_b": ["y", "z", "z", "x"],
    "winner": ["model_a", "tie", "model_b", None],
    "outcome": [1.0, 0.5, 0.25, None],
    "item": ["1", "1", "2", "3"],
    "benchmark": ["chat"] * 4,
    "length_a": [10, 20, 30, 40],
    "length_b": [15, 15, 15, 15],
}
TRANSCRIPT = [[5, 1, 2, 3], [1, 2, 4, 300], [2, 3, 1, 2]]
RUN = {"name": "small", "model weights": "ab12", "surescore": "0.1.0"}

X, PASSED = np.array([0.25, 0.5, 1.0, 0.125, 0.75, 0.375]), np.array([0, 1, 1, 0, 1, 1])
KEYS, FIRST, REST = np.array([3, "a", 3, 7, "b", 9], object), slice(4), slice(4, None)
STREAMS = {
    "mean": ("mean", X),
    "mean_difference": ("mean_difference", X, PASSED),
    "ratio": ("ratio", PASSED, X),
    "weighted_mean": ("weighted_mean", PASSED, X),
    "f1": ("f1", PASSED, X > 0.4),
    "ece": (surescore.CalibrationError(3), PASSED, X),
    "function": (surescore.FunctionOfSums(np.hypot), X, PASSED),
}


def stream(name):
    return StreamingBootstrap(STREAMS[name][0], n_resamples=4, rng=1)


def batch(name, rows):
    return tuple(sample[rows] for sample in STREAMS[name][1:])


def task():
    return surescore.Task(["ab", "aab"], name="letters")


def model(lead):
    """Whatever it has read, "a" is `lead` nats ahead of "b"."""
    torch = pytest.importorskip("torch")
    module = torch.nn.Embedding.from_pretrained(torch.tensor([[lead, 0.0, -1e4]] * 3))
    encode = lambda text: ["ab".index(letter) for letter in text]  # noqa: E731
    return surescore.ModuleAdapter(module, encode=encode, start_token=2, max_length=8)


def test_results():
    with pytest.warns(surescore.SurescoreWarning, match="only a total"):
        results = surescore.read(HERE / "results-1.parquet")
    assert results.to_arrow().to_pydict() == COLUMNS
    assert list(results.metrics.items()) == list(METRICS.items())
    assert results.provenance == PROVENANCE


def test_newer_results_are_refused(tmp_path):
    table = pq.read_table(HERE / "results-1.parquet")
    document = json.loads(table.schema.metadata[b"surescore"])
    assert document["format_version"] == 1
    newer = json.dumps(document | {"format_version": 99})
    pq.write_table(table.replace_schema_metadata({"surescore": newer}), tmp_path / "newer.parquet")
    with pytest.raises(InputError, match=r"newer\.parquet.* version 99.*Upgrade"):
        surescore.read(tmp_path / "newer.parquet")


def test_battles():
    assert surescore.read(HERE / "battles-1.parquet").to_arrow().to_pydict() == BATTLES


def test_an_evaluator_goes_on_from_its_checkpoints(tmp_path):
    output = shutil.copy(HERE / "checkpoints-1.parquet", tmp_path)
    evaluator = surescore.Evaluator(task(), output=output)
    table = evaluator.results.to_arrow().to_pydict()
    assert table["step"] == [10] * 8 + [20] * 8
    assert table["score"][:2] == pytest.approx([2, 3])  # A bit for each letter.
    found = evaluator.evaluate(model(0.5), 30)
    bits = (3 * math.log2(1 + math.exp(-0.5)) + 2 * math.log2(1 + math.exp(0.5))) / 5
    assert found.from_best.step == 10
    assert found.from_best.estimate == pytest.approx(bits - 1, abs=1e-6)
    saved = surescore.read(output).to_arrow().to_pydict()
    assert saved["score"][:16] == table["score"]
    assert set(saved["model"]) == {f"{tmp_path.name}/checkpoints-1 step {n}" for n in (10, 20, 30)}


def test_a_comparison_uses_the_newest_attempt():
    results = surescore.read(HERE / "checkpoints-2.parquet")
    assert results.to_arrow()["earlier_attempt"].to_pylist() == [1] * 10 + [None] * 10
    [row] = surescore.compare(results).benchmarks[0].models
    assert (row.model, row.estimate) == ("run step 10", pytest.approx(1))


@pytest.mark.parametrize("items", ["numbers", "arrays"])
def test_a_race_goes_on_from_its_scores(tmp_path, items):
    asked = []

    def rival(some):
        asked.extend(some)
        return [1] * len(some)

    output = shutil.copy(HERE / f"race-{items}-1.parquet", tmp_path)
    given = range(20) if items == "numbers" else np.arange(40).reshape(20, 2)
    found = surescore.race({"a": rival, "b": rival}, given, bounds=(0, 1), output=output)
    assert len(asked) == 2 * 4 + 1  # The file has 16 items for each, and one of them failed.
    assert found.results.to_arrow()["score"].to_pylist() == [1] * 40


def test_an_ngram_index(tmp_path):
    index = NgramIndex(HERE / "index-1.ngrams")
    assert (index.tokens.tolist(), index.max_length) == (TRANSCRIPT, 3)
    # "1 2 3" is in the first sequence, and "2 3" and "3" are in the first and the last.
    assert index.overlap([1, 2, 3], parts=3).tolist() == [3, 0, 2]
    assert index.overlap([4, 300], parts=3).tolist() == [0, 2, 0]
    newer = bytearray((HERE / "index-1.ngrams").read_bytes())
    struct.pack_into("<Q", newer, 16, 99)
    (tmp_path / "newer").write_bytes(newer)
    with pytest.raises(InputError, match="version 99; upgrade"):
        NgramIndex(tmp_path / "newer")


@pytest.mark.filterwarnings("ignore::surescore.SurescoreWarning")
@pytest.mark.parametrize("name", STREAMS)
def test_a_pickled_stream_goes_on_as_if_unbroken(name):
    stored = pickle.loads((HERE / "streams-1.pickle").read_bytes())[name]
    resumed = stored.update(batch(name, REST), keys=KEYS[REST]).result()
    unbroken = stream(name).update(batch(name, slice(None)), keys=KEYS).result()
    assert (resumed.n_items, resumed.n_resamples, resumed.seed) == (6, 4, 1)
    assert resumed.to_dict() == unbroken.to_dict()
    np.testing.assert_array_equal(resumed.bootstrap_distribution, unbroken.bootstrap_distribution)
    if name == "mean":
        assert resumed.estimate == 0.5


def test_a_pickled_stream_names_nothing_private_and_a_newer_one_is_refused():
    pickled = pickle.dumps(stream("ece").update(batch("ece", FIRST), keys=KEYS[FIRST]), protocol=0)
    assert b"surescore." not in pickled
    assert b"numpy" not in pickled
    assert pickled.count(b"I1\ns") == 2  # The version, and then the seed.
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        pickle.loads(pickled.replace(b"I1\ns", b"I99\ns", 1))


def test_an_unfinished_run_is_kept_for_its_own_release(tmp_path):
    path = Path(shutil.copy(HERE / "run-1.partial", tmp_path))
    with pytest.raises(InputError, match="differs from this one in its surescore"):
        Journal(path, RUN | {"surescore": "99.0"})
    with contextlib.closing(Journal(path, RUN)) as journal:
        assert journal.finished()[0].tolist() == [(-0.5, True), (-2.25, False)]


def test_a_pickled_drafter():
    drafter = pickle.loads((HERE / "drafter-1.pickle").read_bytes())
    assert drafter.draft("q", [1, 6, 7], max_tokens=8) == [8, 9]
    assert drafter.draft((1, 2), [3, 4], max_tokens=8) == [5]
