"""Small invented versions of the files and models that the manual's commands name."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import surescore
from tiny_models import QUESTIONS, save_tiny_model

MODELS = (
    *("openai-community/gpt2", "distilbert/distilgpt2"),
    *("HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct"),
)
LM_EVAL_TASK = {
    "task": "my_questions",
    "dataset_path": "json",
    "dataset_kwargs": {"data_files": {"test": "questions.jsonl"}, "cache_dir": "cache"},
    "test_split": "test",
    "output_type": "multiple_choice",
    "doc_to_text": "question",
    "doc_to_choice": "choices",
    "doc_to_target": "answer",
}


def write_files():
    """Write them all in the working directory."""
    rng = np.random.default_rng(0)
    for folder in ("results", "checkpoints", "tasks"):
        Path(folder).mkdir()
    write_tasks()
    write_scores(rng)
    write_scaling_tables(rng)
    write_audit_inputs(rng)


def write_tasks():
    for seed, name in enumerate(MODELS):
        save_tiny_model(name, seed=seed)
    questions = pd.DataFrame(QUESTIONS)
    arc = questions.rename(columns={"question": "query", "answer": "gold"})
    sums = pd.DataFrame({"question": f"What is {n} + 2?", "answer": n + 2} for n in range(6))
    for name, table in (("questions", questions), ("arc_easy", arc), ("sums", sums)):
        table.to_json(f"{name}.jsonl", orient="records", lines=True)
    Path("tasks/my_questions.yaml").write_text(json.dumps(LM_EVAL_TASK))


def passes(rng, abilities, **more):
    """Pass or fail for each model on 60 items, under every combination of the other columns."""
    levels = {"model": list(abilities), "item": range(60), **more}
    table = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    margin = table["model"].map(abilities) + table["item"] / 15 - 2 + table.get("step", 0) / 2000
    return table.assign(score=(margin > rng.logistic(size=len(table))) * 1)


def write_scores(rng):
    models = {f"model-{number}": number / 3 for number in range(6)}
    passes(rng, models).to_csv("pilot.csv", index=False)
    passes(rng, models, benchmark=["maths", "code"]).to_csv("results/scores.csv", index=False)
    recipes = {f"{name}-{size}": "abc".index(name) for name in "abc" for size in ("70m", "1.4b")}
    passes(rng, recipes, step=[1000, 2000, 3000]).to_csv("checkpoints/scores.csv", index=False)
    agents = passes(rng, {"small": 0, "large": 1}, variant=["plain", "tools"], run=range(3))
    agents["group"] = np.where(agents["item"] < 30, "hard", "easy")
    agents["cost"] = agents["model"].map({"small": 1, "large": 5}) * rng.random(len(agents))
    agents.to_csv("agents.csv", index=False)
    for name, ability in (("old", 0), ("new", 1)):
        surescore.read(passes(rng, {name: ability})).write(f"{name}.parquet")
    totals = pd.DataFrame(rng.random((6, 4)), list(models), ["maths", "code", "law", "art"])
    totals.to_csv("leaderboard.csv", index_label="model")
    pairs = rng.permuted(np.tile(list(models), (300, 1)), axis=1)[:, :2]
    battles = pd.DataFrame(pairs, columns=["model_a", "model_b"])
    battles[["length_a", "length_b"]] = rng.integers(50, 500, (300, 2))
    battles.assign(winner=rng.choice(["model_a", "model_b"], 300)).to_csv(
        "battles.csv", index=False
    )


def write_scaling_tables(rng):
    params, tokens = 10 ** rng.uniform(7.5, 10, 60), 10 ** rng.uniform(9, 12, 60)
    loss = (1.8 + 480 / params**0.35 + 2100 / tokens**0.37) * np.exp(rng.normal(0, 0.003, 60))
    pd.DataFrame({"params": params, "tokens": tokens, "loss": loss}).to_csv("runs.csv", index=False)
    published = {"Model Size": params, "Training FLOP": 6 * params * tokens, "loss": loss}
    pd.DataFrame(published).to_csv("chinchilla.csv", index=False)
    tokens = np.tile(np.geomspace(1e9, 1e11, 8), 2)
    recipes = {"recipe": np.repeat(["adamw", "muon"], 8), "tokens": tokens}
    loss = 2 + 900 / (tokens * np.repeat([1, 1.5], 8)) ** 0.3 + rng.normal(0, 0.001, 16)
    pd.DataFrame(recipes | {"loss": loss}).to_csv("recipes.csv", index=False)
    params, tokens = 10 ** rng.uniform(4, 7, (2, 60))
    u = 0.9 - (gap := rng.uniform(0, 0.3, 60))
    curve = 0.7 * ((1 - u) / (2 * u) - np.log(u)) + 0.3 * (u / (2 - 2 * u) - np.log(1 - u))
    loss = 1.3 + 5 * (params**-0.4 + tokens**-0.4) + 0.1 * curve + rng.normal(0, 0.002, 60)
    frontier = {"params": params, "tokens": tokens, "gap": gap, "loss": loss}
    pd.DataFrame(frontier).to_csv("frontier.csv", index=False)


def write_audit_inputs(rng):
    transcript = rng.integers(50, size=(2000, 32))
    np.save("transcript.npy", transcript)
    np.save("text.npy", transcript[-100:, :16])
    correct = rng.random(200) < 0.7
    votes = {"correct": correct * 1}
    for name in ("relevant", "check_1", "check_2", "check_3"):
        votes[name] = (correct ^ (rng.random(200) < 0.2)) * 1
    pd.DataFrame(votes).to_csv("votes.csv", index=False)
