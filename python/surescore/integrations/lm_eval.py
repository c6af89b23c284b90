"""A model back end for lm-eval's log-likelihood tasks.

lm-eval looks for no plug-ins, so importing this module is what registers ``surescore``. Run as a
program, it is lm-eval's own command line with that done:

    python -m surescore.integrations.lm_eval --model surescore --model_args pretrained=gpt2 ...
"""

import contextlib
import dataclasses
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import surescore
from surescore._base.errors import InputError, SurescoreWarning
from surescore._base.extras import require
from surescore.scoring._engine import run_requests, with_safe_shortcuts
from surescore.scoring._requests import Request, TokenScores, has_nan
from surescore.scoring._scorer import Scorer

require("lm-eval", "lm_eval", purpose="The lm-eval back end")

import lm_eval.models  # noqa: E402, F401  Its own back ends are registered only if none is yet.
from lm_eval.api.model import LM  # noqa: E402
from lm_eval.api.registry import register_model  # noqa: E402
from tqdm import tqdm  # noqa: E402

__all__ = ["SurescoreLM"]

# They tune the batches, the softmax and the generation of lm-eval's own back end.
_WITHOUT_EFFECT = ("truncation", "logits_cache", "softmax_dtype", "think_end_token")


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
        if count := sum(one.n_dropped > 0 for one in encoded):
            message = f"{count:,} contexts lost their start to the limit of {limit} tokens"
            warnings.warn(message, SurescoreWarning, stacklevel=2)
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
        """Refuse, since surescore does not generate text.

        Parameters
        ----------
        requests, disable_tqdm
            Not used.

        Returns
        -------
        list
            Never.
        """
        raise NotImplementedError("surescore does not generate text: use --model hf for this task")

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
