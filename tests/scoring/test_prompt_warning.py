"""Studies notice when `score` was given different prompts for one benchmark."""

import pytest
import torch

import surescore

QUESTIONS = [{"question": f"{n}?", "choices": ["a", "b"], "answer": n % 2} for n in range(6)]


@pytest.mark.parametrize("study", [surescore.compare, surescore.sweep])
def test_runs_with_different_prompts_get_a_warning(study, tmp_path):
    torch.manual_seed(0)
    model = surescore.ModuleAdapter(
        torch.nn.Embedding(128, 128), encode=lambda s: [*s.encode()], start_token=0, max_length=64
    )
    for name, shots in (("a", 0), ("b", 0), ("c", 1)):
        task = surescore.Task(QUESTIONS, name="quiz", shots=shots)
        surescore.score(model, task, name=name, output=tmp_path / f"{name}.parquet")

    def notes(names):
        results = surescore.read([tmp_path / f"{name}.parquet" for name in names])
        return [one for one in study(results).warnings if "prompts differ" in one]

    assert notes("ab") == []
    (note,) = notes("abc")
    assert note.startswith("quiz: the runs' prompts differ in shots.")


@pytest.mark.parametrize("task", ["quiz", {"formats": [1]}, {"formats": {"default": 1}}])
def test_other_provenance_is_ignored(task):
    rows = {"model": ["a", "a"], "item": ["x", "y"], "score": [0, 1]}
    found = surescore.compare(surescore.Results(rows, provenance={"task": task}))
    assert not any("prompts" in one for one in found.warnings)
