"""The audits that run a model, or read a transcript."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import surescore
from surescore._base.errors import InputError
from surescore.cli._audit_tables import Subcommand, option
from surescore.cli._console import progress_bar

if TYPE_CHECKING:
    from surescore._base.files import Columns
    from surescore.audit import Audit


def _token_ids(path: str) -> Any:
    import numpy as np

    try:
        ids = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError):
        ids = None
    if not isinstance(ids, np.ndarray) or ids.ndim == 0:
        raise InputError(f"{path} is not a .npy file of token ids")
    return ids


def _partition(args: Namespace) -> Audit:
    index_path, text_path = args.files
    texts = _token_ids(text_path)
    if args.build_from is None:
        index = surescore.audit.NgramIndex(index_path)
    elif Path(index_path).exists():
        raise InputError(f"{index_path} exists; to use it, leave out --build-from")
    else:
        index = surescore.audit.NgramIndex.build(_token_ids(args.build_from), index_path)
    return surescore.audit.provenance_by_partition(
        index,
        texts,
        parts=args.parts,
        min_length=args.min_length,
        confidence_level=args.confidence_level,
        rng=args.seed,
    )


def _token_logprobs(model: str, texts: list[Any]) -> list[list[float]]:
    with progress_bar(model) as progress:
        results = surescore.score(
            model, [{"text": text} for text in texts], per_token=True, progress=progress
        )
    table = results.to_arrow()
    rows = zip(table["metric"].to_pylist(), table["token_logprobs"].to_pylist(), strict=True)
    found = [logprobs for metric, logprobs in rows if metric == "bits_per_byte"]
    if n_lost := len(texts) - sum(map(bool, found)):
        raise InputError(f"{model} gave no score to {n_lost:,} of the texts. Are any empty?")
    return found


def _exchangeability(args: Namespace, table: Columns) -> Audit:
    return surescore.audit.exchangeability(
        table.texts("text"),
        lambda texts: [sum(logprobs) for logprobs in _token_logprobs(args.model, texts)],
        shards=args.shards,
        shuffles=args.shuffles,
        confidence_level=args.confidence_level,
        rng=args.seed,
    )


def _min_k(args: Namespace, table: Columns) -> Audit:
    members = table.numbers("member") if "member" in table else None
    logprobs = _token_logprobs(args.model, table.texts("text"))
    return surescore.audit.min_k(
        logprobs, k=args.k, members=members, confidence_level=args.confidence_level, rng=args.seed
    )


def _entropy(args: Namespace, table: Columns) -> Audit:
    with progress_bar(args.model) as progress:
        columns: dict[str, Any] = surescore.measure_entropy(
            args.model,
            table.texts("text"),
            prompt_tokens=args.prompt_tokens,
            new_tokens=args.new_tokens,
            temperatures=args.temperature or [1.0],
            rng=args.seed,
            progress=progress,
        )
    return surescore.audit.entropy_calibration(
        **columns, confidence_level=args.confidence_level, rng=args.seed
    )


MODEL_AUDITS = {
    "partition": Subcommand(
        "Test a text's n-gram overlap with consecutive parts of a training transcript.",
        [],
        _partition,
        files=("INDEX", "TEXT.npy"),
        options={
            "--build-from": {
                "metavar": "TOKENS.npy",
                "help": "first build INDEX from this transcript",
            },
            "--parts": option(1000, "consecutive parts of the transcript"),
            "--min-length": option(1, "the shortest match that counts"),
        },
    ),
    "exchangeability": Subcommand(
        "Test whether a model prefers a benchmark's published order.",
        ["text"],
        _exchangeability,
        options={
            "--shards": option(50, "consecutive pieces"),
            "--shuffles": option(25, "for each shard"),
        },
        takes_model=True,
    ),
    "min-k": Subcommand(
        "Score texts by their least likely tokens.",
        ["text", "[member]"],
        _min_k,
        options={"-k": option(0.2, "the share of tokens to keep")},
        takes_model=True,
    ),
    "entropy": Subcommand(
        "Compare a model's entropy on its own samples with its loss on real text.",
        ["text"],
        _entropy,
        options={
            "--prompt-tokens": option(128, "tokens of each text to use as the prompt"),
            "--new-tokens": option(128, "tokens to sample and to score"),
            "--temperature": {
                "type": float,
                "action": "append",
                "metavar": "X",
                "help": "default: 1; may be repeated",
            },
        },
        takes_model=True,
    ),
}
