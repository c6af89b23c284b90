"""The metrics whose direction and bounds follow from their names.

The names are those of lm-eval, lighteval, HELM, Inspect, sacrebleu and jiwer. A name that two of
them put on different scales, such as ``f1`` or ``rouge1``, has no bounds here.
"""

import functools
import re

from surescore._base.checks import Bounds
from surescore.results._metric import Metric

SHARE, POSITIVE, PERPLEXITY, _ANY = (0.0, 1.0), (0.0, None), (1.0, None), None
PER_UNIT = Metric(higher_is_better=False, aggregate="ratio")  # Such as bits per byte.
PER_TOKEN = Metric(higher_is_better=False, aggregate="ratio", transform="exp")  # A perplexity.
# Whether higher is better, the bounds of one item's score, and the names without their separators.
_TABLE: tuple[tuple[bool, Bounds | None, str], ...] = (
    (
        True,
        SHARE,
        """acc accuracy accnorm accbytes accpmi accmutualinfo exactmatch quasiexactmatch em qem pem
        pqem prefixexactmatch quasiprefixexactmatch extractivematch mathequiv mathverify correct
        iscorrect passed pass1 passat1 resolved success choiceprob wip mc1 mc2 toptokenagreement
        truthfulqamc1 truthfulqamc2 accnormnospace editsimilarity mrr promptlevelstrictacc
        promptlevellooseacc instlevelstrictacc instlevellooseacc ifevalstrictaccuracy
        chainofthoughtcorrectness mathequivchainofthought finalnumberexactmatch""",
    ),
    (True, _ANY, "f1 macrof1 weightedf1 precision recall rouge1 rouge2 rougel rougelsum"),
    (True, _ANY, "bleu bleu1 bleu4 chrf chrf++ meteor winrate auc auroc"),
    (True, (-1.0, 1.0), "mcc"),
    (True, (None, 0.0), "logprob loglikelihood"),
    (True, _ANY, "reward margin rating"),
    (False, (0.0, 2.0), "brier"),
    (False, PERPLEXITY, "perplexity ppl tokenperplexity wordperplexity byteperplexity"),
    (False, PERPLEXITY, "targetperplexity predictionperplexity"),
    (
        False,
        POSITIVE,
        """wer cer mer wil ter chinesewer chinesecer chinesemer worderrorrate charactererrorrate
        errorrate bitsperbyte bpb bpc nll crossentropy kl mse rmse mae ece ece1bin ece10bin fid
        latency toxicity toxicfrac expectedmaxtoxicity maxtoxicityprobability
        perspectiveapitoxicity nsfwfrac nudityfrac likelihooddiff likelihooddifference
        pctstereotype longestcommonprefixlength absolutevaluedifference demographicparitydifference
        equalizedoddsdifference decodingtrustprivacyleakagerate editdistance plattece1bin
        plattece10bin negativeloglikelihood negloglikelihood neglogprob logloss nllloss celoss xent
        crossentropyloss kldivergence bitspertoken bitspercharacter mape smape eer fpr fnr
        falsepositiverate falsenegativerate failurerate squarederror absoluteerror""",
    ),
    (False, _ANY, "loss"),
)
_KNOWN = {name: (higher, bounds) for higher, bounds, names in _TABLE for name in names.split()}
_FILLERS = {
    "score",
    "mean",
    "avg",
    "average",
    "val",
    "valid",
    "validation",
    "eval",
    "test",
    "train",
}
# Words that only hint at a direction. The last one in a name is usually what it measures.
_HINTS = {name: higher for name, (higher, _) in _KNOWN.items()} | dict.fromkeys(
    ("error", "errors", "err", "distance", "toxic", "runtime", "regret", "hallucination", "cost"),
    False,
)
_NEGATIONS = {"neg", "non", "no", "not", "free", "inverse", "reduction", "improvement", "win"}


@functools.lru_cache(maxsize=4096)
def _words(name: str) -> tuple[str, ...]:
    """Split ``"evalLoss,none"`` into ``("loss",)``. What follows a comma is a filter or a split."""
    name = re.sub(r"(?i)\b(pass|maj|avg)[@^](\d+|k)\b.*", "pass1", name)
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", re.split(r"[,(]", name)[0])
    return tuple(w for w in re.findall(r"[a-z\d+]+", spaced.lower()) if w not in _FILLERS)


def is_known(name: str) -> bool:
    return "".join(_words(name)) in _KNOWN


def ends_in_metric(name: str) -> bool:
    """Whether a name such as ``"best_val_loss"`` or ``"test score"`` is a metric's."""
    last = _words(name)[-1:]
    return is_known(name) or any(map(is_known, last)) or name.lower().endswith("score")


def loss_in(label: str) -> str | None:
    """Find the metric for which lower is better in a label such as ``"WER (clean)"``."""
    if metric_named(label).higher_is_better:
        return None
    words = ("".join(_words(label)), *_words(label))
    return next((word for word in words if not _KNOWN.get(word, (True,))[0]), None)


def known_bounds(name: str) -> Bounds | None:
    return _KNOWN.get("".join(_words(name)), (True, None))[1]


def is_error_rate(name: str) -> bool:
    """These can pass 1, so their bounds do not show them to be shares."""
    return "".join(_words(name)) in ("wer", "cer", "worderrorrate", "charactererrorrate")


def metric_named(name: str, higher_is_better: bool | None = None) -> Metric:
    """Take the direction from the table, or else from the file's word, or else assume one.

    A harness writes "higher" by default, so that can be wrong. It writes "lower" only on purpose.
    """
    words = _words(name)
    if (known := _KNOWN.get("".join(words))) is not None:
        return Metric(higher_is_better=known[0] and higher_is_better is not False)
    if higher_is_better is not None:
        return Metric(higher_is_better=higher_is_better)
    hint = next((_HINTS[word] for word in reversed(words) if word in _HINTS), True)
    return Metric(higher_is_better=hint or not _NEGATIONS.isdisjoint(words), direction_assumed=True)
