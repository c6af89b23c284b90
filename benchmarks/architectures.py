"""Patches a tiny random model of every causal architecture in transformers, and checks a step.

Run it as ``python -m benchmarks.architectures [model types]``. It fails if any step is wrong.
"""

import collections
import contextlib
import copy
import sys
import warnings
from typing import Any
from unittest import mock

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import surescore
from surescore._forest._packing import Packing

VOCABULARY, TOLERANCE, MOST_PARAMETERS = 331, 1e-4, 100e6
VERDICTS = {  # By whether the head is fused, and whether the tokens are shared.
    (True, True): "fused and shared",
    (True, False): "fused",
    (False, True): "shared",
    (False, False): "left alone",
}

# Each setting that a configuration has is replaced, under whichever of these names it goes by.
SMALL = {
    VOCABULARY: """
        vocab_size vocab_size_per_layer_input decoder_vocab_size encoder_hash_byte_group_vocab
    """,
    128: """
        max_position_embeddings n_positions mamba_d_ssm attention_hidden_size
    """,
    64: """
        hidden_size d_model n_embd embed_dim embedding_dim embedding_size emb_dim lru_width
        word_embed_proj_dim input_embedding_size output_embedding_size hidden_size_global
    """,
    32: """
        intermediate_size ffn_dim decoder_ffn_dim encoder_ffn_dim d_ff dff d_inner ffn_hidden_size
        moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size dim_ff
        intermediate_size_mlp expert_ffn_hidden_size moe_shared_expert_intermediate_size
        attention_head_dim
    """,
    16: """
        head_dim d_head dim_head kv_channels kv_lora_rank q_lora_rank v_head_dim qk_head_dim
        mamba_d_head mamba_headdim mamba_d_state ssm_state_size state_size mamba_chunk_size
        chunk_size hidden_size_per_layer_input
    """,
    8: """
        qk_rope_head_dim qk_nope_head_dim rotary_dim mamba_n_heads n_mamba_heads num_experts
        num_local_experts n_routed_experts moe_num_experts
    """,
    4: """
        num_attention_heads num_key_value_heads n_head n_heads decoder_attention_heads
        encoder_attention_heads num_decoder_attention_heads
    """,
    6: """
        sliding_window attention_chunk_size
    """,
    2: """
        num_experts_per_tok num_experts_per_token moe_k moe_topk
    """,
    1: """
        n_group num_expert_group topk_group n_groups mamba_n_groups n_shared_experts
    """,
}
NEEDED = (
    "head_dim",
    "num_key_value_heads",
    "num_experts_per_tok",
    "n_routed_experts",
    "n_shared_experts",
)  # Even where they are None.
DEPTHS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers")
# Strong enough that a head which ignored one would be far off.
LOUD = {
    "final_logit_softcapping": 0.7,
    "logits_soft_cap": 0.7,
    "output_logit_soft_cap": 0.7,
    "logit_scale": 1.7,
    "logits_scaling": 0.6,
    "lm_head_multiplier": 1.7,
    "router_aux_loss_coef": 0.5,
    "output_router_logits": True,
    "is_decoder": True,
    "use_cache": False,
}
# What the general rules get wrong.
SPECIAL: dict[str, dict[str, Any]] = {
    "cohere_compass_text": {
        "rope_parameters": {
            "full_attention": {
                "rope_type": "default",
                "rope_theta": 1e4,
                "mrope_section": [2, 2, 4],
            }
        }
    },
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0, "kv_n_heads": 4}},
    "gemma3n_text": {"num_kv_shared_layers": 0, "intermediate_size": 32},
    "kolibri1_1": {"index_num_heads": 1},
    "qwen4_exp_text": {
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 16,
        "indexer_budget": 8,
        "indexer_compress_ratio": 2,
    },
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "mamba2": {"num_heads": 8},
    "mimo_v2_flash": {"num_key_value_heads": 2},
    "reformer": {
        "axial_pos_embds_dim": [32, 32],
        "axial_pos_shape": [4, 4],
        "attn_layers": ["local"],
    },
    "xmod": {"default_language": "en_XX"},
    "zamba": {"layers_block_type": ["hybrid"] * 4},
    "zaya": {"num_experts_per_tok": 1},
}


def shrink(settings: dict[str, Any], depth: int | None) -> dict[str, Any]:
    small = {name: size for size, names in SMALL.items() for name in names.split()}
    layers = next((settings[name] for name in DEPTHS if settings.get(name)), None)
    found = {}
    for name, value in settings.items():
        if name in ("per_layer_config", "index_layers"):  # Left out, they follow from the rest.
            continue
        if name in small and ((isinstance(value, int) and value) or name in NEEDED):
            value = small[name]
        elif name in DEPTHS and depth and value:
            value = min(value, depth)
        elif isinstance(value, list) and len(value) == layers:
            value = value[:depth]
        elif name.endswith("_config") and isinstance(value, dict):
            value = shrink(value, depth)
        elif name.endswith("token_id") and isinstance(value, int):
            value = min(value, 2)
        elif isinstance(value, float) and any(word in name for word in ("drop", "jitter")):
            value = 0.0  # A packed batch draws other random numbers.
        found[name] = LOUD.get(name, value)
    if "qk_rope_head_dim" in found and "head_dim" in found:
        found["head_dim"] = found["qk_rope_head_dim"]
    return found | SPECIAL.get(settings.get("model_type", ""), {})


def build(kind: str, depth: int | None) -> Any:
    model_class = getattr(transformers, MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[kind])
    make, config_class = model_class._from_config, model_class.config_class
    settings = shrink(config_class().to_dict(), depth)
    config = config_class.from_dict(settings)
    with torch.device("meta"):
        if (size := make(copy.deepcopy(config)).num_parameters()) > MOST_PARAMETERS:
            raise MemoryError(f"it still has {size:,} parameters")
    torch.manual_seed(0)
    model = make(config, dtype=torch.float32).train()
    with torch.no_grad(), contextlib.suppress(AttributeError):
        for parameter in model.get_output_embeddings().parameters():
            parameter.normal_(0, 0.2)
    return model


def step(model: Any) -> tuple[list[torch.Tensor], bool]:
    """Return the loss, the logits and all the gradients, and whether the batch was packed.

    The rows share a prefix that is longer than a sliding window, and have padding on both sides.
    """
    ids = torch.randint(3, 200, (4, 16), generator=torch.manual_seed(1))
    ids[1:3, :10], mask = ids[0, :10], torch.ones_like(ids)
    mask[2, -3:] = mask[3, :4] = 0
    labels = ids.masked_fill((torch.arange(16) < 3) | (mask == 0), -100)
    inputs = {"input_ids": ids, "attention_mask": mask, "labels": labels}
    if model.config.model_type == "git":  # It captions an image.
        inputs["pixel_values"] = torch.randn(4, 3, 224, 224)
    if model.config.model_type.startswith("musicgen"):  # It has a label for each codebook.
        inputs = {"labels": labels[..., None].repeat(1, 1, model.config.num_codebooks)}
    with mock.patch.object(Packing, "_packed", autospec=True, side_effect=Packing._packed) as spy:
        output = model(**inputs)
    output.loss.backward()
    gradients = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
    logits = output.logits[mask == 1] if output.logits.shape[:2] == ids.shape else output.logits
    is_shared = any(call.args[0].shape == ids.shape for call in spy.call_args_list)
    return [output.loss, logits, torch.cat(gradients)], is_shared


def examine(kind: str) -> tuple[str, str]:
    """Return a verdict and its reason."""
    failure = ""
    for depth in (4, None):  # Some mix their kinds of layer in a way that needs them all.
        try:
            plain = build(kind, depth)
            twin = copy.deepcopy(plain)
            expected, _ = step(plain)
            if not all(part.isfinite().all() for part in expected):
                raise ArithmeticError("its own step is not finite")
            break
        except Exception as error:
            failure = failure or f"{type(error).__name__}: {' '.join(str(error).split())[:150]}"
    else:
        return "not built", failure
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", surescore.SurescoreWarning)
        try:
            found, is_shared = step(surescore.patch(twin))
        except Exception as error:
            return "wrong", repr(error)
    for name, ours, theirs in zip(("loss", "logits", "gradient"), found, expected, strict=True):
        if ours.shape != theirs.shape or not (ours - theirs).norm() <= TOLERANCE * theirs.norm():
            return "wrong", f"the {name} differs"
    reasons = [str(one.message) for one in caught if one.category is surescore.SurescoreWarning]
    is_fused = not any("left the head" in reason for reason in reasons)
    verdict = VERDICTS[is_fused, is_shared]
    return verdict, "; ".join(reason.partition(": ")[2] for reason in reasons)


def main() -> None:
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    warnings.simplefilter("ignore")
    counts = collections.Counter(dict.fromkeys((*VERDICTS.values(), "wrong", "not built"), 0))
    for kind in sys.argv[1:] or MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        verdict, reason = examine(kind)
        counts[verdict] += 1
        print(f"{kind:28} {verdict:16} {reason}", flush=True)
    summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    print(f"transformers {transformers.__version__}: {summary}")
    sys.exit(counts["wrong"] > 0)


if __name__ == "__main__":
    main()
