"""`generate`, with the checks of its arguments, and its result."""

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from surescore._base.checks import Rng, check_range, fraction, seed_from, whole_number
from surescore._base.errors import InputError, SurescoreWarning
from surescore._base.extras import require
from surescore._base.records import Record
from surescore.rollouts._drafter import SuffixDrafter, checked_ids, checked_key


@dataclass(frozen=True, eq=False, kw_only=True)
class Rollouts(Record):
    """What `generate` made, and how much the drafts helped.

    Attributes
    ----------
    tokens : list of list of int
        The new tokens for each prompt. A rollout that stopped by itself ends with its stop token.
    logprobs : list of list of float
        Each token's log-probability in the distribution that it was drawn from, so after the
        temperature, `top_k` and `top_p`. For greedy decoding, it is the model's at temperature 1.
    n_passes : int
        The model's forward passes, after those that read the prompts.
    n_drafted : int
        The drafted tokens that were verified.
    n_accepted : int
        Those of them that the model chose too.
    acceptance_rate : float
        `n_accepted` over `n_drafted`, or NaN if nothing was drafted.
    seed : int
        Pass it as `rng` to draw the same rollouts again.

    Examples
    --------
    >>> from transformers import AutoModelForCausalLM
    >>> model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    >>> out = surescore.rollouts.generate(model, [[40, 41]], max_new_tokens=3, eos_token_id=[])
    >>> len(out.tokens[0]), len(out.logprobs[0]), out.n_passes, out.n_drafted
    (3, 3, 3, 0)
    """

    tokens: list[list[int]]
    logprobs: list[list[float]]
    n_passes: int
    n_drafted: int
    n_accepted: int
    acceptance_rate: float
    seed: int


def generate(
    model: Any,
    prompts: Any,
    *,
    drafter: SuffixDrafter | None = None,
    keys: Any = None,
    max_new_tokens: int = 256,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float = 1.0,
    eos_token_id: Any = None,
    rng: Rng = None,
) -> Rollouts:
    """Generate a rollout for each prompt, and verify several drafted tokens in each pass.

    Drafts change the speed and not the result. Greedy output is that of plain decoding, and
    sampled output has the model's own distribution, both up to the rounding of its logits.
    Of the model's `generation_config`, only `eos_token_id` is used.

    Parameters
    ----------
    model : transformers.PreTrainedModel or peft.PeftModel
        A causal language model. It runs without dropout or gradients, and is left as it was.
        No other thread may use it meanwhile.
    prompts : sequence of sequence of int
        The token ids of each prompt, without padding. They run as one batch. Repeat a prompt to
        get several rollouts of it; the model reads it once.
    drafter : SuffixDrafter, optional
        Proposes the drafts, and is given each rollout as it ends. Keep it for the whole run.
    keys : sequence, optional
        The drafter's key for each prompt. By default, that is the prompt's token ids.
    max_new_tokens : int, default 256
        The most tokens in a rollout. One that fills the model's context ends there, with a warning.
    temperature : float, default 1.0
        Divides the logits. 0 is greedy.
    top_k : int, optional
        Draw only from this many of the likeliest tokens. None and 0 keep them all.
    top_p : float, default 1.0
        Then draw only from the fewest likeliest tokens that hold this much probability.
    eos_token_id : int or sequence of int, optional
        The tokens that end a rollout. The default is the model's own, and ``[]`` is none.
    rng : int or numpy.random.Generator, optional
        The seed. By default it is fresh in each call. The same integer repeats the same noise,
        so in a training loop pass one generator to every call.

    Returns
    -------
    Rollouts
        The tokens and their log-probabilities, in the order of the prompts.

    Examples
    --------
    >>> from transformers import AutoModelForCausalLM
    >>> model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    >>> drafter = surescore.rollouts.SuffixDrafter()
    >>> options = {"drafter": drafter, "max_new_tokens": 20, "temperature": 0}
    >>> first = surescore.rollouts.generate(model, [[40, 41, 42]], **options)
    >>> again = surescore.rollouts.generate(model, [[40, 41, 42]], **options)
    >>> again.tokens == first.tokens, again.n_passes < first.n_passes
    (True, True)
    """
    require("hf", "torch", "transformers", purpose="Generating")
    from surescore.scoring._generation._batch import Batch, Rollout
    from surescore.scoring._generation._decoder import Decoder
    from surescore.scoring._generation._sampling import Sampler

    if drafter is not None and not isinstance(drafter, SuffixDrafter):
        raise InputError(f"drafter must be a SuffixDrafter, got {drafter!r:.60}")
    most = whole_number("max_new_tokens", max_new_tokens, low=0)
    check_range("temperature", temperature, 0, math.inf, closed=True)
    top_k = None if top_k is None else whole_number("top_k", top_k, low=0)
    top_p = fraction("top_p", top_p, ends=True)
    sampler = Sampler(float(temperature), top_k, top_p, seed_from(rng))
    decoder = Decoder(model)
    texts = _checked_prompts(prompts, decoder.vocab_size, decoder.longest)
    keys = texts if keys is None else _listed("keys", keys, "a key for each prompt")
    if len(keys) != len(texts):
        raise InputError(f"there are {len(keys):,} keys for {len(texts):,} prompts")
    if eos_token_id is None:
        eos_token_id = decoder.core.generation_config.eos_token_id
    stops = checked_ids("eos_token_id", [] if eos_token_id is None else np.ravel(eos_token_id))

    keys = list(map(checked_key, keys))
    rollouts = [
        Rollout(number, text, number, min(most, decoder.longest + 1 - len(text)))
        for number, text in enumerate(texts)
    ]
    budget, histories = (None, {}) if drafter is None else (drafter._budget, drafter._histories)
    batch = Batch(
        decoder, sampler, set(stops.tolist()), budget, lambda one: histories.get(keys[one.number])
    )
    with decoder.evaluating():
        for one in batch.run(rollouts) if rollouts and most else ():
            if one.is_broken:
                raise InputError(
                    f"the model's logits are not finite, at new token {len(one.tokens)} "
                    f"of prompts[{one.number}]"
                )
            if drafter is not None:
                drafter.add(keys[one.number], one.tokens)
    if cut := sum(len(one.tokens) < most and one.tokens[-1] not in stops for one in rollouts):
        warnings.warn(
            f"Rollouts cut short, as the model reads at most {decoder.longest:,} tokens: {cut:,}.",
            SurescoreWarning,
            stacklevel=2,
        )
    return Rollouts(
        tokens=[one.tokens for one in rollouts],
        logprobs=[one.logprobs for one in rollouts],
        n_passes=batch.n_passes,
        n_drafted=batch.n_drafted,
        n_accepted=batch.n_accepted,
        acceptance_rate=batch.n_accepted / batch.n_drafted if batch.n_drafted else math.nan,
        seed=sampler.seed,
    )


def _checked_prompts(prompts: Any, vocabulary: int, longest: int) -> list[tuple[int, ...]]:
    texts = []
    for number, prompt in enumerate(_listed("prompts", prompts, "token ids for each prompt")):
        ids = checked_ids(f"prompts[{number}]", prompt, vocabulary)
        if not len(ids):
            raise InputError(
                f"prompts[{number}] is empty. Give it a token, such as the model's BOS"
            )
        if len(ids) > longest:
            raise InputError(
                f"prompts[{number}] has {len(ids):,} tokens, but the model's limit is {longest:,}"
            )
        texts.append(tuple(ids.tolist()))
    return texts


def _listed(name: str, values: Any, expected: str) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list with {expected}, got {type(values).__name__}")
    return list(values)
