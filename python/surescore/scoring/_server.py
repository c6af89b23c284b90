"""A model behind an OpenAI-compatible server, which scores a prompt or writes a response."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np
import urllib3

from surescore._base.checks import check_text, whole_number
from surescore._base.errors import InputError
from surescore.scoring._asking import Ask, Response, stream_of
from surescore.scoring._engine import Report
from surescore.scoring._requests import TOKEN_SCORE, Request, TokenScores

_HOW_TO_GIVE_A_KEY = "Give its key with api_key=, or with --api-key-env VARIABLE"
_TIMEOUT = urllib3.Timeout(connect=10, read=600)
# About a minute in all, unless the server says how long to wait.
_RETRIES = urllib3.Retry(
    total=7,
    read=2,
    allowed_methods=None,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    backoff_factor=0.5,
    backoff_jitter=0.5,
    raise_on_status=False,
)
# A prompt holds the last scored token too. vLLM needs room for one more, and SGLang for up to 7.
_SPARE_TOKENS, _SPARE_IN_VLLM = 8, 2
_FLOOR = -9999  # vLLM's number for minus infinity.
# The likeliest token of millions has at least the first. The second allows for rounding.
_LEAST_TOP, _MOST_TOP = -16, 1e-3
# In nats per token. It allows for batching, which moves the scores of a server in half precision.
_DRIFT, _N_RECHECKED = 0.02, 4
_MOST_STOPS = 4  # OpenAI takes no more. The response is cut at any others here.
_ECHO = "the log-probabilities of a prompt, as vLLM does when asked to echo it"


class Server:
    """The `Runner` that sends token ids to ``URL/completions``, some requests at a time."""

    score_type: np.dtype[np.void] = TOKEN_SCORE
    share_limit = 0

    def __init__(
        self, url: str, model: str, *, name: str | None, concurrency: int, api_key: str | None
    ) -> None:
        if not isinstance(url, str) or not re.fullmatch(r"https?://[^\s@?#]+", url):
            raise InputError(
                "server must be an address such as http://localhost:8000/v1, with no password "
                f"or query. {_HOW_TO_GIVE_A_KEY}"
            )
        self._url, self._model = url.rstrip("/").removesuffix("/completions"), model
        self._concurrency = whole_number("concurrency", concurrency, high=1024)
        key = key_for(url) if api_key is None else api_key
        if not (isinstance(key, str) and key.isascii() and key.strip().isprintable()):
            raise InputError("the API key must be text, without characters that no key has")
        self._key, self._was_interrupted = key.strip(), False
        self._sample: tuple[list[Request], list[TokenScores]] | None = None
        self.name = check_text("the model's name", name or model)
        self._limit_name = "max_tokens"
        self.batch_tokens = 4096  # It sets how often work is saved.
        with urllib3.PoolManager(maxsize=self._concurrency) as self._pool:
            listing = self._call("GET", "models")
        with self._reading():
            self._cards = {card["id"]: card for card in listing["data"]}
        if model not in self._cards:
            raise InputError(f"{self._url} has no model {model!r}; it has {list(self._cards)}")
        card = self._cards[model]
        base = self._cards.get(str(card.get("parent")), card)  # A LoRA's card states no length.
        # Under its bare name, SGLang would score the base model in the adapter's place.
        is_joined = base is not card and card.get("owned_by") == "sglang"
        self._asked_for = f"{base['id']}:{model}" if is_joined else model
        self.spare_tokens = _SPARE_IN_VLLM if card.get("owned_by") == "vllm" else _SPARE_TOKENS
        stated = card.get("max_model_len") or base.get("max_model_len")
        self.max_length = stated - self.spare_tokens if isinstance(stated, int) else None

    @property
    def is_known(self) -> bool:
        """Whether it has scored anything for this run, by which other weights would show."""
        return self._sample is not None

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "server": self._url, "served_as": self._model}

    def fingerprint(self) -> str:
        return str(self._cards[self._model].get("root"))

    @contextlib.contextmanager
    def running(self, requests: Sequence[Request]) -> Iterator[None]:
        if any((one.targets != one.tokens[one.positions + 1]).any() for one in requests):
            raise InputError("a server scores only its input, so labels must be input_ids or -100")
        # This pool's threads are daemons, so one that waits for a hung server cannot block an exit.
        with self._pool, ThreadPool(self._concurrency) as self._threads:
            yield

    def run(
        self, requests: list[Request], report: Report, *, is_tree: bool, check: bool
    ) -> TokenScores:
        scores = []
        for part in self._threads.imap(self._score, requests):
            scores.append(part)
            report(len(scores) / len(requests))
        if self._was_interrupted and self._sample:  # It may have come back with other weights.
            self.require_same(*self._sample)
        self._was_interrupted = False
        self._sample = self._sample or (requests, scores)
        return np.concatenate(scores)

    def write(self, asks: Sequence[Ask], done: Callable[[int, Response], None]) -> None:
        with self.running([]):
            answered = self._threads.imap_unordered(
                lambda at: (at, self._respond(asks[at])), range(len(asks))
            )
            for number, response in answered:
                done(number, response)

    def require_same(self, requests: Sequence[Request], saved: Sequence[TokenScores]) -> None:
        """Score a few requests again, since a server's weights are known by nothing else."""
        picks = np.unique(np.linspace(0, len(requests) - 1, _N_RECHECKED).astype(int)).tolist()
        again = [requests[at] for at in picks]
        now = list(self._threads.imap(self._score, again))
        drift = _distance([saved[at] for at in picks], now)
        # One at a time, they are batched otherwise, which shows how much of it is rounding.
        if drift > _DRIFT and drift > _DRIFT + 2 * _distance(list(map(self._score, again)), now):
            raise InputError(
                f"{self._url} now serves other weights as {self._model!r}: scores that it gave "
                f"earlier have moved by {drift:.2g} nats per token. The saved work is kept. Serve "
                "the earlier weights to finish it, or choose another output"
            )
        self._sample = again, now

    def give_up_shortcut(self) -> None:
        """None is taken."""

    def ranks(self) -> tuple[int, int]:
        return 0, 1

    def gather(self, value: Any) -> list[Any]:
        return [value]

    def _score(self, request: Request) -> TokenScores:
        body = {"model": self._asked_for, "prompt": request.tokens.tolist(), "echo": True}
        body |= {"logprobs": 1, "max_tokens": 1, "temperature": 0}
        answer = self._call("POST", "completions", json=body)
        with self._reading():
            found = answer["choices"][0]["logprobs"]
            logprobs, tops = found["token_logprobs"], found["top_logprobs"]
            # Any other count would put the scores on the wrong tokens.
            if logprobs[0] is not None or len(logprobs) - len(request.tokens) not in (0, 1):
                raise ValueError(f"{len(logprobs)} values for {len(request.tokens)} tokens")
            pairs = [(logprobs[at], max(tops[at].values())) for at in request.positions + 1]
            own, best = np.array(pairs, float).reshape(-1, 2).T
        if (np.fmax(own, best) > _MOST_TOP).any() or (best < _LEAST_TOP).any():
            raise InputError(
                f"{self._url} answers with numbers that cannot be log-probabilities, such as raw "
                "logits. Start vLLM with --logprobs-mode raw_logprobs"
            )
        logprob = np.where(own <= _FLOOR, -np.inf, own)
        return np.array(list(zip(logprob, own >= best, strict=True)), TOKEN_SCORE)

    def _respond(self, ask: Ask) -> Response:
        how, body = ask.how, {"model": self._asked_for, **ask.prompt, **ask.how.options}
        options, is_chat = dict(body.pop("options", {})), "messages" in body
        optional = {
            "stop": list(how.stop[:_MOST_STOPS]),
            "top_p": how.top_p < 1 and how.top_p,
            "top_k": how.top_k,
            "seed": how.temperature and stream_of(how.seed, ask.stream) % (2**31 - 1) + 1,
            "tools": options.pop("tools", None),
            "chat_template_kwargs": options,
        }
        body |= {name: value for name, value in optional.items() if value}
        if is_chat and body["messages"][-1]["role"] == "assistant":
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        limit = self._limit_name if is_chat else "max_tokens"
        body |= {limit: how.most, "temperature": how.temperature}
        try:
            answer = self._call("POST", "chat/" * is_chat + "completions", json=body)
        except InputError as error:
            if is_chat and limit == "max_tokens" and "max_completion_tokens" in str(error):
                self._limit_name = "max_completion_tokens"  # OpenAI's newer models take only this.
                return self._respond(ask)
            hint = " If it takes only chats, give chat=True (--chat)." * (not is_chat)
            raise InputError(f"{error}{hint}") from None
        with self._reading("a completion"):
            choice = answer["choices"][0]
            whole = (choice["message"].get("content") or "") if is_chat else choice["text"]
            text = how.before_stop(whole.encode(errors="replace").decode())
            n_tokens = (answer.get("usage") or {}).get("completion_tokens")
            is_cut_off = choice.get("finish_reason") == "length" and len(text) == len(whole)
            if choice.get("finish_reason") in ("abort", "error"):
                raise OSError(f"{self._url} gave up on a response")
        return Response(text, [], n_tokens if isinstance(n_tokens, int) else None, is_cut_off)

    def _call(self, method: str, path: str, **content: Any) -> Any:
        url = f"{self._url}/{path}"
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        try:
            response = self._pool.request(
                method,
                url,
                headers=headers,
                retries=_RETRIES,
                timeout=_TIMEOUT,
                redirect=False,
                **content,
            )
        except urllib3.exceptions.HTTPError as error:
            raise OSError(f"cannot reach {url}: {getattr(error, 'reason', error)}") from None
        tries = response.retries.history if response.retries else ()
        self._was_interrupted |= any(one.status != 429 for one in tries)
        if response.status != 200:
            said = response.data.decode(errors="replace")
            said = " ".join((said.replace(self._key, "***") if self._key else said).split())
            hint = f" {_HOW_TO_GIVE_A_KEY}." if response.status in (401, 403) else ""
            if response.status == 400 and "length" in said:
                hint = " If it takes fewer tokens than it states, lower max_length (--max-length)."
            if response.status == 404 and not self._url.endswith("/v1"):
                hint = " The address of such a server usually ends in /v1."
            problem = OSError if response.status in _RETRIES.status_forcelist else InputError
            raise problem(f"{url} answered with status {response.status}: {said[:300]}.{hint}")
        with self._reading("JSON"):
            return json.loads(response.data)

    @contextlib.contextmanager
    def _reading(self, expected: str = _ECHO) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"{self._url} does not answer with {expected} ({type(error).__name__}: {error})"
            ) from None


def key_for(url: str) -> str:
    """``OPENAI_API_KEY`` is for OpenAI, or for the service that ``OPENAI_BASE_URL`` names."""
    owner = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com"
    is_its_own = url.lower().split("/")[:3] == owner.strip().lower().split("/")[:3]
    return os.environ.get("OPENAI_API_KEY", "") if is_its_own else ""


def _distance(first: Sequence[TokenScores], second: Sequence[TokenScores]) -> float:
    a, b = (np.fmax(np.concatenate(one)["logprob"], _FLOOR) for one in (first, second))
    return float(np.abs(a - b).mean())
