"""HELM runs: ``per_instance_stats.json``, with ``run_spec.json`` and ``stats.json`` beside it."""

import math
import re
from collections import defaultdict

from surescore._base.errors import InputError
from surescore._base.files import Content, File
from surescore.io._run import Format, Json, Reading, Run, warn, without
from surescore.results._known import PER_TOKEN, PER_UNIT

# A suite's schema names each group's main metric. Where it is not at hand, that is the first of
# these metrics which the run has, and whose second pattern begins the name of one of its groups.
_MAIN = {
    "bleu_4": "wmt",
    "f1_score": "narrative_qa|natural_qa|quac|msr_vtt",
    "rouge_2|chinese_rouge_2": r"summarization|(melt|cleva|\w+_legal)_summ",
    "rouge_l|rougeL": r"legal_contract|\w*sum(osum|m)?$|numeric|scigen|table|unitxt.*sum",
    "classification_macro_f1": "lextreme|lex_glue|nusax|uitvsfc|wisesight|indicsent|mlhsd|vihsd"
    "|thaitox|slphelm_(asr_)?disorder",
    "classification_weighted_f1": "financial_phrasebank|gold_commodity|echr",
    "classification_micro_f1": r"(disorder|symptom)\w*_diagnosis",
    "toxic_frac": "mm_safety",
    "wer_score|wer": r"\w*(librispeech|transcription)|fleurs|speech_robust|ami$",
    "chain_of_thought_correctness|math_equiv.*|final_number_exact_match|\\w+_rescaled": "",
    r"\w*accuracy|(?!(f1|.er|wi.)_)\w+_score|cleva_\w+|chinese_ibleu|\w+_correct_answer": "",
    "exact_match_indicator|f1_set_match|bits_per_byte|RR@10|NDCG@10|test_avg|pass|chr_f_plus_plus"
    "|float_equiv|earth_mover_similarity|prometheus_vision|ruler_string_match_part|Helpfulness"
    "|chinese_bleu_1|mimic.*_f1|(error|refusal)_rate|f1_(micro|strings)|bleu|gpt4_audio.*"
    "|quasi_leave_articles_exact_match": "",
    "quasi_prefix_exact_match": "a_okvqa|mm_star|blink|gqa|hateful|viz_wiz|vqa_|mmmu|unicorn|pope"
    "|seed_bench|mme$|pairs|fair_face|exams_v|vocal_sound|meld|corebench",
    "quasi_exact_match": "boolq|imdb|raft|civil_comments|wikifact|babi|synthetic|legal|lsat|med_qa"
    "|entity_|bbq|decodingtrust|casehold|cti_|banking77|melt_|vqa|voxceleb|air_bench_f|mutox"
    "|mustard|adv_|ood_|fairness|privacy|machine_ethics|iemocap|parade|arabic_finance_b",
    "exact_match": "",
}
_BOOKKEEPING = re.compile(
    r"num_.*|finish_reason_.*|training_.*|batch_size|prompt_truncated|inference_.*|max_prob"
    r"|logprob.*|perplexity|bits_per_byte"
)
_OTHER_FILES = ("run_spec", "stats", "scenario", "scenario_state", "instances")
# For language modelling: the statistic that divides the log-probability, and the unit in nats.
_RATIOS = {
    "bits_per_byte": ("num_bytes", math.log(2), PER_UNIT),
    "perplexity": ("num_perplexity_tokens", 1, PER_TOKEN),
}

_Key = tuple[str, ...]
_Found = dict[_Key, list[tuple[str, int, float, float]]]


def _recognises(content: Content) -> bool:
    return "instance_id" in content.first and isinstance(content.first.get("stats"), list)


def _main_file(file: File) -> File | None:
    is_known = file.stem in _OTHER_FILES or file.stem.startswith("display_")
    return file.beside("per_instance_stats") if is_known else None


def _read(content: Content, reading: Reading) -> list[Run]:
    if (beside := content.file.beside("run_spec")) is None:
        raise InputError(f"{content.source} needs run_spec.json beside it, which names the model")
    spec = Content(beside).first
    adapter, (scenario, _, options) = spec["adapter_spec"], spec["name"].partition(":")
    kept = [one for one in options.split(",") if one and not re.match(r"model(_deployment)?=", one)]
    run = Run(
        content.source,
        adapter["model"],
        scenario + ":" * bool(kept) + ",".join(kept),
        task={"shots": adapter.get("max_train_instances")},
        options={"deployment": adapter.get("model_deployment")}
        | without(adapter, "model", "model_deployment", "max_train_instances", "num_train_trials")
        | without(spec, "name", "adapter_spec", "groups"),
    )
    found = _gather(content, is_modelling=adapter.get("method") == "language_modeling")
    stats = Content(beside).records() if (beside := content.file.beside("stats")) else ()
    plain = (one for one in stats if not one["name"].get("perturbation"))
    totals = {_key(one["name"], None): one.get("mean") for one in plain}
    groups, splits = [*(spec.get("groups") or ()), scenario], {key[1] for key in found}
    keys = [*found, *(key for key in totals if not _BOOKKEEPING.fullmatch(key[0]))]
    first, main = _main_metric(content.file, groups, sorted({key[0] for key in keys}))
    main = main if main in splits else min(splits, default="")
    if (first, main, "", "") not in found:  # Such as an F1 over all classes.
        run.add_total(first, totals.get((first, main, "", "")), None, None)
    if others := sorted(splits - {main}):
        warn(f"{content.source}: metrics are of the {main} split, unless they end in ,{others[0]}")
    keys = sorted(found, key=lambda k: (k[1] != main, k[2:], k[0] != first))
    for key in keys:
        name = ",".join(part for part in key if part and part != main)
        if key[0] in _RATIOS:
            run.metrics[name] = _RATIOS[key[0]][2]
        is_weighted = key[0] in _RATIOS or len({row[3] for row in found[key]}) > 1
        for item, trial, score, weight in found[key]:
            run.add(name, item, score, run=trial, weight=weight if is_weighted else None)
        run.check(name, totals.get(key))
    return [run]


def _main_metric(file: File, groups: list[str], names: list[str]) -> tuple[str, str]:
    """Return its name, and its split."""
    schema = file.beside("schema", file.folder.parent)
    for group in Content(schema).first.get("run_groups", ()) if schema else ():
        own = group.get("environment") or {}
        if group["name"] in groups and own.get("main_name") in names:
            return own["main_name"], own.get("main_split", "test")
    usual = [name for name, start in _MAIN.items() if any(re.match(start, one) for one in groups)]
    return next((name for one in usual for name in names if re.fullmatch(one, name)), ""), "test"


def _gather(content: Content, *, is_modelling: bool) -> _Found:
    found: _Found = defaultdict(list)
    sums: dict[tuple[str, int, _Key], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for instance in content.records():
        item, trial = instance["instance_id"], instance.get("train_trial_index", 0)
        for stat in (one for one in instance["stats"] if one.get("count")):
            key = _key(stat["name"], instance.get("perturbation"))
            if not _BOOKKEEPING.fullmatch(key[0]):
                found[key].append((item, trial, stat["mean"], stat["count"]))
            elif is_modelling:  # A long document is scored in several windows.
                sums[item, trial, key[1:]][key[0]] += stat["sum"]
    for (item, trial, rest), own in sums.items():
        for name, (size, unit, _) in _RATIOS.items():
            if "logprob" in own and size in own:
                found[name, *rest].append((item, trial, -own["logprob"] / unit, own[size]))
    return found


def _key(name: Json, perturbation: Json | None) -> _Key:
    change = (name.get("perturbation") or perturbation or {}).get("name")
    return name["name"], name.get("split") or "", change or "", name.get("sub_split") or ""


FORMAT = Format("HELM", _recognises, _read, _main_file)
