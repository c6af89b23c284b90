"""From text to requests: the first tokens, the seam, truncation and sliding windows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from surescore._base.checks import whole_number
from surescore._base.errors import InputError
from surescore._forest._nodes import shared_length
from surescore.scoring._chat import ChatTemplate
from surescore.scoring._requests import UNSCORED, Request, Tokens, as_tokens

_LONGEST_TOKEN = 256  # In characters.


class Encoded(NamedTuple):
    """The requests for some continuations of one context.

    Attributes:
        requests: One for each continuation, or none if one of them cannot fit the window.
        n_dropped: How many tokens were cut from the start of the context.
        is_merged: Whether a token spans the seam, so that some of the context is scored.
        text: What the first request scores.
    """

    requests: list[Request]
    n_dropped: int = 0
    is_merged: bool = False
    text: str = ""


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """A tokenizer, and the conventions by which a model reads its tokens.

    Attributes:
        tokenize: Encodes texts, adding no special tokens.
        decode: The reverse, if there is one.
        start: The tokens that begin a document, and stand in for an empty context.
        bos: Whether every context begins with `start`. None follows `opening`.
        opening: The special tokens that the tokenizer puts before a text.
        closing: Those that it puts after one. Only an encoder-decoder's encoder sees them.
        decoder_start: An encoder-decoder's first decoder token; None for a causal model.
        max_length: The most tokens that the model reads at once.
    """

    tokenize: Callable[[list[str]], Sequence[Sequence[int]]]
    decode: Callable[[list[int]], str] | None = None
    chat: ChatTemplate
    start: tuple[int, ...]
    bos: bool | None
    opening: tuple[int, ...] = ()
    closing: tuple[int, ...] = ()
    decoder_start: int | None = None
    max_length: int

    def lead(self, *, chat: bool = False) -> tuple[int, ...]:
        """Return the tokens that begin every context. A chat template writes its own."""
        if self.bos is None:
            return () if chat else self.opening
        return (self.opening or self.start) if self.bos else ()

    def continuations(
        self, context: str, continuations: Sequence[str], *, chat: bool = False
    ) -> Encoded:
        """Encode each continuation together with the context, as the model met text in training.

        All of them are split from the context at one place, so that their scores can be compared:
        after the last token that the context has both alone and before each of them.
        """
        # White space belongs to the word after it. That of a chat template is not the answer's.
        head = context if chat else context.rstrip()
        tails = [context[len(head) :] + continuation for continuation in continuations]
        if self.decoder_start is not None:
            return self._encode_apart(head, tails, self.decoder_start)._replace(text=tails[0])

        alone, *wholes = map(as_tokens, self.tokenize([head, *(head + tail for tail in tails)]))
        seam = min(shared_length(alone, whole) for whole in wholes)
        is_merged = seam < len(alone)
        text = (self._text_after(head, seam, alone) if is_merged else "") + tails[0]
        fitted = self.fit(wholes, seam, continuations, chat=chat)
        return fitted._replace(is_merged=is_merged and bool(fitted.requests), text=text)

    def fit(self, wholes: list[Tokens], seam: int, texts: Sequence[str], *, chat: bool) -> Encoded:
        """Score the `texts` that `wholes` have from `seam` on, after as much context as fits."""
        lead, n_written = self.lead_of(wholes, chat=chat)
        wholes, seam = [whole[n_written:] for whole in wholes], max(seam - n_written, 0)
        if seam == 0:
            lead = lead or self.start
        _require_tokens(texts, [len(whole) - seam for whole in wholes])
        n_dropped = max(0, len(lead) + max(map(len, wholes)) - 1 - self.max_length)
        if n_dropped > seam - (not lead):
            return Encoded([])
        requests = [Request(as_tokens(lead, w[n_dropped:]), len(w) - seam) for w in wholes]
        return Encoded(requests, n_dropped)

    def prompt(self, text: str, n_new: int, *, chat: bool) -> tuple[Tokens, int]:
        """Encode a prompt with room for `n_new` tokens. Also return how many it lost for that."""
        tokens, is_causal = as_tokens(self.tokenize([text])[0]), self.decoder_start is None
        lead, n_written = self.lead_of([tokens], chat=chat)
        closing = () if is_causal else self.closing
        room = self.max_length - len(lead) - len(closing) - n_new * is_causal
        if room < 1:
            raise InputError(
                f"max_new_tokens is {n_new}, which leaves no room for a prompt in the model's "
                f"{self.max_length} tokens"
            )
        n_dropped = max(0, len(tokens) - n_written - room)
        kept = as_tokens(lead, tokens[n_written + n_dropped :], closing)
        return kept if len(kept) else as_tokens(self.start), n_dropped

    def response(self, prompt: Tokens, tokens: Sequence[int]) -> Request:
        """Return the request that scores the `tokens` that were written after a `prompt`."""
        if self.decoder_start is None:
            return Request(as_tokens(prompt, tokens), len(tokens))
        return Request(as_tokens([self.decoder_start], tokens), len(tokens), prompt)

    def lead_of(self, wholes: list[Tokens], *, chat: bool) -> tuple[tuple[int, ...], int]:
        """Return the special tokens to begin with, and how many the texts have written already."""
        usual = self.opening or self.start
        n_written = min(shared_length(as_tokens(usual), whole) for whole in wholes)
        return self.lead(chat=chat) or usual[:n_written], n_written

    def documents(
        self, texts: list[str], *, stride: int | None = None, bos_per_window: bool = False
    ) -> Iterator[Encoded]:
        """Cover each document with full windows that score each of its tokens exactly once."""
        self.require_causal("a document on its own")
        for text, tokens in zip(texts, map(as_tokens, self.tokenize(texts)), strict=True):
            n_written = self.lead_of([tokens], chat=False)[1]
            if n_written and self.decode:
                text = text.removeprefix(self.decode(tokens[:n_written].tolist()))
            whole = as_tokens(self.start, tokens[n_written:])
            lead = self.start if bos_per_window else ()
            windows = [
                Request(as_tokens(lead, whole[begin + len(lead) : end]), end - seam)
                for begin, seam, end in self._slide(len(whole), len(self.start), stride, len(lead))
            ]
            yield Encoded(windows, text=text)

    def windows(self, tokens: Tokens, labels: Tokens, stride: int | None) -> list[Request]:
        """Do the same for the tokens that have a label. Nothing is put before them."""
        requests = []
        for begin, seam, end in self._slide(len(tokens), 1, stride, 0):
            part = labels[begin:end].copy()
            part[: seam - begin] = UNSCORED
            requests.append(Request.labelled(tokens[begin:end], part))
        return [request for request in requests if request.n_scored]

    def require_causal(self, what: str) -> None:
        if self.decoder_start is not None:
            raise InputError(
                f"an encoder-decoder model gives no probability to {what}; "
                "score it on contexts with continuations"
            )

    def _slide(
        self, length: int, first: int, stride: int | None, n_lead: int
    ) -> Iterator[tuple[int, int, int]]:
        """Yield where each window begins, begins to be scored, and ends."""
        most = self.max_length + 1 - max(n_lead, 1)
        stride = most if stride is None else whole_number("stride", stride)
        if first > self.max_length:
            raise InputError(f"max_length leaves no room after the {first} tokens that open a text")
        if stride > most:
            raise InputError(f"stride {stride} is longer than the window of {most}")
        done, step = first, self.max_length + 1 - first
        while done < length:
            end = min(done + step, length)
            yield max(0, end - self.max_length - 1), done, end
            done, step = end, stride

    def _text_after(self, text: str, seam: int, tokens: Tokens) -> str:
        """Return the end of `text` that its `tokens` from `seam` on stand for."""
        for cut in range(len(text) - 1, max(len(text) - _LONGEST_TOKEN, 0) - 1, -1):
            if list(self.tokenize([text[:cut]])[0]) == tokens[:seam].tolist():
                return text[cut:]
        return ""

    def _encode_apart(self, context: str, continuations: list[str], decoder_start: int) -> Encoded:
        source, *targets = self.tokenize([context, *continuations])
        _require_tokens(continuations, list(map(len, targets)))
        lead = self.lead()
        room = self.max_length - len(lead) - len(self.closing)
        if room < 0 or len(self.opening) + max(map(len, targets)) > self.max_length:
            return Encoded([])
        n_dropped = max(0, len(source) - room)
        kept = as_tokens(lead, source[n_dropped:], self.closing)
        kept = kept if len(kept) else as_tokens(self.start)
        return Encoded(
            [Request(as_tokens([decoder_start], self.opening, t), len(t), kept) for t in targets],
            n_dropped,
        )


def _require_tokens(continuations: Sequence[str], counts: list[int]) -> None:
    for continuation, count in zip(continuations, counts, strict=True):
        if count < 1:
            raise InputError(f"the tokenizer makes no token of the continuation {continuation!r}")
