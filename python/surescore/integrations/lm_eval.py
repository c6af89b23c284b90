"""A model back end for lm-eval.

lm-eval looks for no plug-ins, so importing this module is what registers ``surescore``. Run as a
program, it is lm-eval's own command line with that done:

    python -m surescore.integrations.lm_eval --model surescore --model_args pretrained=gpt2 ...
"""

import contextlib
import dataclasses
import os
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import surescore
from surescore._base.errors import InputError, SurescoreWarning
from surescore._base.extras import require
from surescore.scoring._asking import Ask, Decoding, Response, stream_of
from surescore.scoring._engine import run_requests, with_safe_shortcuts
from surescore.scoring._requests import Request, TokenScores, has_nan
from surescore.scoring._scorer import Scorer

require("lm-eval", "lm_eval", purpose="The lm-eval back end")

import lm_eval.models  # noqa: E402, F401  Its own back ends are registered only if none is yet.
from lm_eval.api.model import LM  # noqa: E402
from lm_eval.api.registry import register_model  # noqa: E402
from tqdm import tqdm  # noqa: E402

__all__ = ["SurescoreLM"]

# They tune the batches and the softmax of lm-eval's own back end.
_WITHOUT_EFFECT = ("truncation", "logits_cache", "softmax_dtype")


class SurescoreLM(LM):  # type: ignore[misc]
    """Scores lm-eval's requests with surescore.

    It takes the arguments of lm-eval's ``hf`` back end. The settings in use are recorded under
    ``config["surescore"]`` in lm-eval's results.

    Parameters
    ----------
    pretrained
        A model, as `score` takes it.
    tokenizer, revision, device, dtype, trust_remote_code, max_length, batch_tokens
        As in `score`.
    add_bos_token
        What `score` calls ``bos``.
    prefix_token_id
        The token that begins a document, and stands in for an empty context.
    enable_thinking, chat_template_args
        Arguments for the chat template.
    think_end_token
        The text or the token that ends a thought. A response begins after the last one.
    mixed_precision_dtype
        Run the model under autocast to this type.
    batch_size, max_batch_size
        They have no effect, since `batch_tokens` sizes the batches.
    **loading
        Any others, such as ``peft``, ``gguf_file`` or ``parallelize``. lm-eval then does the
        loading.

    Examples
    --------
    >>> import lm_eval
    >>> from surescore.integrations.lm_eval import SurescoreLM
    >>> SurescoreLM("openai-community/gpt2", max_length=128).get_model_info()["surescore"]
    {'name': 'openai-community/gpt2', ..., 'max_length': 128, ...}
    """

    def __init__(
        self,
        pretrained: Any,
        *,
        tokenizer: Any = None,
        revision: str | None = None,
        device: str | None = None,
        dtype: Any = None,
        trust_remote_code: bool = False,
        max_length: int | None = None,
        add_bos_token: bool | None = None,
        prefix_token_id: int | None = None,
        enable_thinking: bool | None = None,
        chat_template_args: Mapping[str, Any] | None = None,
        think_end_token: str | int | None = None,
        mixed_precision_dtype: Any = None,
        batch_tokens: int | None = None,
        batch_size: object = None,
        max_batch_size: object = None,
        **loading: Any,
    ) -> None:
        import torch
        from lm_eval.models.huggingface import HFLM
        from lm_eval.models.utils_hf import get_dtype

        super().__init__()
        # Those are lm-eval's defaults on any machine.
        if device in ("cuda", "cuda:0") and not torch.cuda.is_available():
            device = "cpu"
        self._tokenizer_name = tokenizer if isinstance(tokenizer, str) else None
        options: dict[str, Any] = {"tokenizer": tokenizer}
        if isinstance(pretrained, str | os.PathLike):  # lm-eval passes these with a loaded one too.
            options |= {"device": device, "dtype": dtype}
            options |= {"revision": None if revision is None else str(revision)}
        options["trust_remote_code"] = bool(trust_remote_code)
        if loading := {key: one for key, one in loading.items() if key not in _WITHOUT_EFFECT}:
            device = device or ("cuda" if torch.cuda.is_available() else "cpu")
            options |= {"device": device, "dtype": dtype or ("auto", "float32")[device == "cpu"]}
            options["revision"] = options.get("revision") or "main"
            loaded = HFLM(pretrained, **options, **loading)
            name = loading.get("peft") or loading.get("delta")
            pretrained, options = loaded.model, {"tokenizer": loaded.tokenizer, "name": name}
        thinking = {} if enable_thinking is None else {"enable_thinking": enable_thinking}
        self._scorer = Scorer(
            pretrained,
            max_length=max_length,
            bos=add_bos_token,
            batch_tokens=batch_tokens,
            chat_template_kwargs={**(chat_template_args or {}), **thinking},
            **options,
        )
        self._encoder, self._device = self._scorer.encoder, self._scorer.model.device
        if prefix_token_id is not None:
            self._encoder = dataclasses.replace(self._encoder, start=(int(prefix_token_id),))
        is_id = str(think_end_token).isdigit()
        self._thought_end = int(think_end_token or 0) if is_id else think_end_token
        self._autocast = mixed_precision_dtype and get_dtype(mixed_precision_dtype)
        if self._autocast:
            with self._precision():
                self._scorer.model.probe()  # More now counts as rounding.

    def loglikelihood(
        self, requests: Sequence[Any], disable_tqdm: bool = False
    ) -> list[tuple[float, bool]]:
        """Score continuations.

        Parameters
        ----------
        requests
            lm-eval's requests, each with a context and a continuation.
        disable_tqdm
            Show no progress.

        Returns
        -------
        list
            Each one's log-likelihood, and whether greedy decoding would produce it.
        """
        pairs = [request.args for request in requests]
        # One at a time: lm-eval caches each answer, so none may depend on its neighbours.
        lead = self._encoder.chat.before_answer
        encoded = [self._encoder.continuations(lead(context), [tail]) for context, tail in pairs]
        limit = self._encoder.max_length
        if not all(one.requests for one in encoded):
            raise InputError(f"a continuation is longer than the limit of {limit} tokens")
        self._warn_of_cuts(sum(one.n_dropped > 0 for one in encoded))
        scores = self._run([one.requests[0] for one in encoded], disable_tqdm)
        answers = [(float(one["logprob"].sum()), bool(one["is_greedy"].all())) for one in scores]
        for pair, answer in zip(pairs, answers, strict=True):
            self.cache_hook.add_partial("loglikelihood", pair, answer)
        return answers

    def loglikelihood_rolling(
        self, requests: Sequence[Any], disable_tqdm: bool = False
    ) -> list[float]:
        """Score documents.

        Parameters
        ----------
        requests
            lm-eval's requests, each with a document.
        disable_tqdm
            Show no progress.

        Returns
        -------
        list
            Each one's log-likelihood.
        """
        texts = [request.args[0] for request in requests]
        documents = [encoded.requests for encoded in self._encoder.documents(texts)]
        scores = iter(self._run([one for parts in documents for one in parts], disable_tqdm))
        totals = [float(sum(next(scores)["logprob"].sum() for _ in parts)) for parts in documents]
        for request, total in zip(requests, totals, strict=True):
            self.cache_hook.add_partial("loglikelihood_rolling", request.args, total)
        return totals

    def generate_until(self, requests: Sequence[Any], disable_tqdm: bool = False) -> list[str]:
        """Write responses.

        Parameters
        ----------
        requests
            lm-eval's requests, each with a context and the settings of its decoding.
        disable_tqdm
            Show no progress.

        Returns
        -------
        list
            Each one's text, up to its first stop.
        """
        import torch

        asks, n_seen, n_cut = [], Counter[str](), 0
        for context, settings in (request.args for request in requests):
            how = Decoding.of_lm_eval(settings, torch.initial_seed())  # lm-eval's --seed sets it.
            prompt, n_dropped = self._encoder.prompt(context, how.most, chat=False)
            asks.append(Ask(prompt, how, stream_of(context, n_seen[context])))
            n_seen[context] += 1
            n_cut += n_dropped > 0
        self._warn_of_cuts(n_cut)
        texts = [""] * len(asks)
        with self._precision(), tqdm(desc="Writing", total=len(asks), disable=disable_tqdm) as bar:

            def done(at: int, response: Response) -> None:
                if response.text is None:
                    raise InputError(
                        "the model gave NaN. Check its weights, or choose a wider dtype"
                    )
                texts[at] = asks[at].how.before_stop(self._after_thought(response))
                self.cache_hook.add_partial("generate_until", requests[at].args, texts[at])
                bar.update()

            self._scorer.writer.write(asks, done)
        return texts

    def _after_thought(self, response: Response) -> str:
        end, tokens = self._thought_end, response.tokens
        if isinstance(end, int) and end in tokens:
            tokens = tokens[len(tokens) - tokens[::-1].index(end) :]
        text = str(self._encoder.chat.tokenizer.decode(tokens, skip_special_tokens=True))
        text = text.split(end)[-1] if end and isinstance(end, str) else text
        return text if end is None else text.lstrip()

    def _warn_of_cuts(self, count: int) -> None:
        if count:
            limit = self._encoder.max_length
            message = f"{count:,} contexts lost their start to the limit of {limit} tokens"
            warnings.warn(message, SurescoreWarning, stacklevel=3)

    def apply_chat_template(
        self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
    ) -> str:
        """Write a conversation as the prompt of the assistant's turn.

        Parameters
        ----------
        chat_history
            The messages.
        add_generation_prompt
            Not used: the last message's role tells whether the assistant begins or goes on.

        Returns
        -------
        str
            The prompt.
        """
        return self._encoder.chat.prompt(chat_history)

    def chat_template(self, chat_template: bool | str = False) -> str | None:
        """Give the chat template, which lm-eval records with its results.

        Parameters
        ----------
        chat_template
            Whether the run uses one.

        Returns
        -------
        str or None
            The template's source.
        """
        return self._encoder.chat.source() if chat_template else None

    @property
    def tokenizer_name(self) -> str:
        """The name under which lm-eval caches this tokenizer's prompts."""
        return (self._tokenizer_name or self._scorer.runner.name).replace("/", "__")

    def get_model_info(self) -> dict[str, Any]:
        """Give the settings that lm-eval adds to the ``config`` of its results."""
        extra = {"start_tokens": list(self._encoder.start)}
        autocast = (
            {"autocast": str(self._autocast).removeprefix("torch.")} if self._autocast else {}
        )
        settings = self._scorer.settings(self._encoder) | extra | autocast
        description = self._scorer.runner.describe() | {"version": surescore.__version__}
        return {"surescore": description | settings}

    def _precision(self) -> contextlib.AbstractContextManager[Any]:
        import torch

        if not self._autocast:
            return contextlib.nullcontext()
        return torch.autocast(self._device.type, self._autocast)

    def _run(self, requests: list[Request], is_quiet: bool) -> list[TokenScores]:
        runner = self._scorer.runner
        with self._precision(), tqdm(desc="Scoring", unit="token", disable=is_quiet) as bar:

            def advance(done: int, total: int) -> None:
                bar.total = total
                bar.update(done - bar.n)

            scores = with_safe_shortcuts(
                runner, lambda: run_requests(runner, requests, progress=advance)
            )
        # lm-eval would take NaN for the best choice, and has no way to leave an item out.
        if count := sum(map(has_nan, scores)):
            raise InputError(
                f"the model gave NaN on {count:,} of {len(scores):,} requests. "
                "Check its weights, or choose a wider dtype"
            )
        return scores


register_model("surescore")(SurescoreLM)

if __name__ == "__main__":
    from lm_eval.__main__ import cli_evaluate

    cli_evaluate()
