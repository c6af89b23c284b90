"""A model that is loaded once, and then scores any task, or any of its items."""

import dataclasses
import functools
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from surescore._base.checks import choice
from surescore._base.errors import InputError, SurescoreWarning
from surescore._base.extras import require
from surescore._base.secrets import without_secrets
from surescore.results import Results
from surescore.scoring._adapter import ModuleAdapter
from surescore.scoring._asking import Ask, Drafts, Response, Writes, run_asks
from surescore.scoring._chat import ChatTemplate
from surescore.scoring._encoder import Encoder
from surescore.scoring._engine import Progress, Runner, Tally, run_requests, with_safe_shortcuts
from surescore.scoring._entries import (
    Entries,
    LengthOptions,
    Truncation,
    digest_chunks,
    encode_task,
)
from surescore.scoring._journal import Journal
from surescore.scoring._loaded_task import LoadedTask
from surescore.scoring._loading import (
    describe_tokenizer,
    keywords,
    open_model,
    open_tokenizer,
    plain_encoder,
    window_length,
)
from surescore.scoring._requests import PAIRED_TOKEN_SCORE, TokenScores, of_reference
from surescore.scoring._showing import show_entries
from surescore.scoring._table import TableBuilder

if TYPE_CHECKING:
    from surescore.scoring._model import Model
    from surescore.scoring._server import Server

_ITEMS_SHOWN = 3


@dataclasses.dataclass
class Reference:
    """A reference model, and its responses, which it need write only once."""

    model: "Model"
    responses: dict[bytes, Response] = dataclasses.field(default_factory=dict)

    @classmethod
    def open(cls, source: Any, device: Any, *, trust_remote_code: bool = False) -> "Reference":
        place = device if isinstance(source, str | os.PathLike) else None
        return cls(open_model(source, device=place, trust_remote_code=trust_remote_code))


class Scorer:
    """`score` describes the options. Scorers that are given the same `drafts` share them."""

    model: "Model"  # Absent for a server.

    def __init__(
        self,
        model: Any,
        *,
        tokenizer: Any = None,
        name: str | None = None,
        revision: str | None = None,
        device: Any = None,
        dtype: Any = None,
        trust_remote_code: bool = False,
        model_kwargs: Mapping[str, Any] | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        server: str | None = None,
        api_key: str | None = None,
        concurrency: int = 8,
        reference: Reference | None = None,
        drafts: Drafts | None = None,
        max_length: int | None = None,
        truncation: Truncation = "left",
        bos: bool | None = None,
        stride: int | None = None,
        bos_per_window: bool = False,
        batch_tokens: int | None = None,
        per_token: bool = False,
    ) -> None:
        choice("bos", bos, (None, True, False))
        self._layout = LengthOptions(
            truncation=truncation, stride=stride, bos_per_window=bos_per_window
        )
        self._chat_options = keywords("chat_template_kwargs", chat_template_kwargs)
        self._source, self._tokenizer, self._reference = model, tokenizer, reference
        self._bos, self._per_token = bos, per_token
        self._drafts = {} if drafts is None else drafts
        self.server: Server | None = None
        hub: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
        self._hub = keywords("model_kwargs", model_kwargs) | hub
        self.runner: Runner
        if server is not None:
            local = (device, dtype, batch_tokens, reference, model_kwargs or None)
            if not isinstance(model, str) or any(one is not None for one in local):
                raise InputError(
                    "a server takes a model's name, and no device, dtype, batch_tokens, "
                    "model_kwargs or reference"
                )
            require("hf", "transformers", "urllib3", purpose="Scoring through a server")
            from surescore.scoring import _server

            self.runner = self.server = _server.Server(
                server, model, name=name, concurrency=concurrency, api_key=api_key
            )
        else:
            if isinstance(model, ModuleAdapter) and tokenizer is not None:
                raise InputError("a ModuleAdapter brings its own encode, so it takes no tokenizer")
            self.model = open_model(
                model,
                name=name,
                device=device,
                dtype=dtype,
                batch_tokens=batch_tokens,
                model_kwargs=model_kwargs,
                **hub,
            )
            from surescore.scoring._batcher import Batcher

            self.runner = Batcher(self.model, reference.model if reference else None)
        self._max_length = window_length(max_length, self.runner.max_length)

    @functools.cached_property
    def encoder(self) -> Encoder:
        source = self._source
        if isinstance(source, ModuleAdapter):
            return plain_encoder(source, max_length=self._max_length, bos=self._bos)
        core = None if self.server else vars(self.model)["core"]
        is_named = isinstance(source, str | os.PathLike)
        tokenizer = open_tokenizer(source if is_named else core, self._tokenizer, **self._hub)
        self._check_reference(tokenizer)
        encoder = describe_tokenizer(
            tokenizer,
            core,
            max_length=self._max_length,
            bos=self._bos,
            chat_options=self._chat_options,
        )
        if self.server and self._max_length is None:
            length = encoder.max_length - self.server.spare_tokens
            return dataclasses.replace(encoder, max_length=length)
        return encoder

    def settings(self, encoder: Encoder, *, is_documents: bool = False) -> dict[str, Any]:
        """Say what decides which tokens are scored."""
        options = {name: _as_json(value) for name, value in self._chat_options.items()}
        return {
            "max_length": encoder.max_length,
            "bos": is_documents or bool(encoder.lead()),
            **dataclasses.asdict(self._layout),
            **({"chat_template_kwargs": options} if options else {}),
        }

    def encode(self, task: LoadedTask) -> tuple[dict[str, Any], Iterator[Entries]]:
        """Return the settings of `task` with this tokenizer, and its chunks in tokens."""
        if task.kind == "tokens" and self._reads_ids_unaided():
            encoder = plain_encoder(None, max_length=self._max_length, bos=False)
        else:
            encoder = self._encoder_for(task)
        settings = self.settings(encoder, is_documents=task.kind == "documents")
        return settings, encode_task(task, encoder, self._layout, is_served=bool(self.server))

    def identity(self, task: LoadedTask, chunks: Iterable[Entries] | None = None) -> dict[str, Any]:
        """Return JSON data that changes whenever the scores of `task`, or its `chunks`, may."""
        description = self.runner.describe()
        return dict(without_secrets(description)) | {
            "reference": description.get("reference"),
            "model weights": self._fingerprint,
            "task, prompt or tokenizer": digest_chunks(chunks or self.encode(task)[1]),
        }

    def show(self, task: LoadedTask) -> Iterator[str]:
        first = task.select(range(min(_ITEMS_SHOWN, len(task))))
        title = f"{self.runner.name} on {task.name}"
        return show_entries(next(self.encode(first)[1]), self._encoder_for(task), title)

    def score(
        self,
        task: LoadedTask,
        positions: Sequence[int] | None = None,
        *,
        encoded: tuple[dict[str, Any], Iterable[Entries]] | None = None,
        step: int | None = None,
        progress: Progress | None = None,
        journal: Journal | None = None,
        part: str = "",
        distributed: bool = False,
        reference_name: str | None = None,
    ) -> Results:
        """Score the task's items at `positions`, or all of them.

        `encoded` is what `encode` gave earlier, with the chunks in a list. Work is saved in the
        `journal` under the name `part`. With `distributed`, all ranks must call this, and share it.
        With a `reference_name`, the reference's own scores follow under that name.
        """
        task = task if positions is None else task.select(positions)
        runner, sizes = self.runner, task.chunks.sizes

        tries = itertools.count()

        def begin(name: str, chunk: Entries) -> None:
            if journal:
                journal.begin(f"{part} {name}", self.identity(task, [chunk]))

        def attempt() -> Results:
            n_failed = next(tries)
            settings, chunks = encoded or self.encode(task)
            description, is_paired = runner.describe(), runner.score_type == PAIRED_TOKEN_SCORE
            new_table = functools.partial(TableBuilder, task, per_token=self._per_token)
            table = new_table(model=runner.name, step=step, is_paired=is_paired)
            theirs = reference_name and new_table(model=reference_name, step=None, is_paired=False)
            tally = Tally(progress, sizes)
            options: dict[str, Any] = {"journal": journal, "distributed": distributed}
            writing: dict[str, Any] = {"journal": journal, "ranks": runner if distributed else None}
            for number, chunk in enumerate(chunks):
                responses, expected, along = list[Response](), list[Response](), list[TokenScores]()
                if chunk.asks and self._reference:
                    begin(f"chunk {number} reference", chunk)
                    expected = self._ask_reference(self._reference, chunk.asks, writing)
                    begin(f"chunk {number} divergence try {n_failed}", chunk)
                    along = self._follow(chunk.asks, expected, options)
                if chunk.asks:
                    begin(f"chunk {number} responses", chunk)
                    responses = run_asks(self.writer, chunk.asks, progress=tally, **writing)
                begin(f"chunk {number} try {n_failed}", chunk)
                server = self.server
                scores = run_requests(
                    runner,
                    chunk.requests,
                    progress=None if chunk.asks else tally,
                    recheck=server.require_same if server and not server.is_known else None,
                    **options,
                )
                table.add(chunk, scores, responses, along)
                if theirs:
                    theirs.add(chunk, list(map(of_reference, scores)), expected)
                tally.next_part()
            found = [table.results(description, settings)]
            if theirs:
                described = description["reference"] | {"name": reference_name}
                found.append(theirs.results(described, settings))
            return Results.concat(found)

        results = with_safe_shortcuts(runner, attempt)
        for notice in results.provenance[0]["warnings"] if positions is None else ():
            warnings.warn(notice, SurescoreWarning, stacklevel=3)
        return results

    @functools.cached_property
    def writer(self) -> Writes:
        return self.server or self._writer_of(self.model)

    def _writer_of(self, model: Any) -> Writes:
        if not hasattr(model, "core"):
            raise InputError("a ModuleAdapter cannot write answers, since it has no tokenizer")
        from surescore.scoring._generation._writer import Writer

        return Writer(model, self.encoder.chat.tokenizer, self._drafts)

    def _ask_reference(
        self, reference: Reference, asks: list[Ask], options: dict[str, Any]
    ) -> list[Response]:
        keys = [ask.key for ask in asks]
        if not all(key in reference.responses for key in keys):
            found = run_asks(self._writer_of(reference.model), asks, **options)
            reference.responses.update(zip(keys, found, strict=True))
        return [reference.responses[key] for key in keys]

    def _follow(
        self, asks: list[Ask], responses: list[Response], options: dict[str, Any]
    ) -> list[TokenScores]:
        """Score both models along the reference's `responses`."""
        pairs = zip(asks, responses, strict=True)
        requests = [
            self.encoder.response(ask.prompt, one.tokens) for ask, one in pairs if one.tokens
        ]
        scores = iter(run_requests(self.runner, requests, **options))
        return [
            next(scores) if one.tokens else np.empty(0, PAIRED_TOKEN_SCORE) for one in responses
        ]

    @functools.cached_property
    def _fingerprint(self) -> str:
        return self.runner.fingerprint()

    def _encoder_for(self, task: LoadedTask) -> Encoder:
        if self.server and task.only_writes:  # It is sent text, so it needs no tokenizer.
            encoder = plain_encoder(None, max_length=self._max_length, bos=False)
            return dataclasses.replace(encoder, chat=ChatTemplate(None, self._chat_options))
        try:
            return self.encoder
        except InputError:
            if task.kind != "tokens" or self._tokenizer is not None:
                raise
            return plain_encoder(None, max_length=self._max_length, bos=False)

    def _reads_ids_unaided(self) -> bool:
        """Say whether a tokenizer, which takes a second to load, has no bearing on token ids."""
        if self.server or self._reference or self._tokenizer is not None or not self._max_length:
            return False
        core = vars(self.model).get("core")
        return core is not None and not core.config.is_encoder_decoder

    def _check_reference(self, tokenizer: Any) -> None:
        if (core := getattr(self._reference and self._reference.model, "core", None)) is None:
            return
        try:
            theirs = open_tokenizer(core).get_vocab()
        except InputError:  # It has no tokenizer to ask.
            return
        own = tokenizer.get_vocab()
        if any(own[token] != theirs[token] for token in own.keys() & theirs.keys()):
            raise InputError("the reference has another tokenizer, so its tokens cannot be matched")


def _as_json(value: object) -> object:
    return value if isinstance(value, str | int | None) else repr(value)
