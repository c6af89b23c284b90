"""Past 2^31 elements. Pages of zeros that are never written take no memory."""

import numpy as np
import pytest
from scipy.special import log_softmax

import surescore
from surescore.ngrams import NgramIndex
from surescore.ngrams._index import _HEADER, _MAGIC, _layout, _map


def zeros(path, shape):
    return np.memmap(path, np.float16, "w+", shape=shape)


def test_logits_in_many_rows(tmp_path):
    logits, targets = zeros(tmp_path / "logits", (2**14 + 1, 2**17)), np.full(2**14 + 1, -100)
    logits[-1], targets[-1] = np.random.default_rng(0).normal(size=2**17), 5
    found = surescore.token_logprobs(logits, targets)
    assert found[-1] == pytest.approx(log_softmax(logits[-1].astype(float))[5])


def test_logits_in_one_row():
    logits = np.zeros(2**31 + 9, np.float16)
    logits[-1] = 21
    expected = 21 - np.log(2**31 + 8 + np.exp(21))
    assert surescore.token_logprobs(logits, 2**31 + 8) == pytest.approx(expected)


def test_ngram_positions(tmp_path):
    """In a transcript of zeros that ends in a 1, that position sorts last."""
    path, rows, length = tmp_path / "index", 3, 2**30
    with path.open("wb") as file:
        file.write(_HEADER.pack(_MAGIC, 1, 2, 1, rows, length))
        file.seek(_HEADER.size + 2 * (rows * length - 1))
        file.write(b"\1")
        file.truncate(_layout(2, rows * length)[1])
    _map(path, "r+", 2, (rows, length))[1][-1] = rows * length - 1
    assert NgramIndex(path).overlap([1], parts=3).tolist() == [0, 0, 1]
