"""The actor that scores on Ray, run in this process."""

import surescore
from surescore.integrations._ray import _scoring


def test_a_model_loads_once_and_within_a_task_whose_retries_are_bounded(monkeypatch, tmp_path):
    loads = []

    def open_model(source, **_):
        loads.append(source)
        raise MemoryError("too large")

    monkeypatch.setattr(_scoring, "Scorer", open_model)
    scorer = _scoring.ScoringActor("big", str(tmp_path), _scoring.with_defaults({}))
    assert not loads
    for _ in range(2):
        assert "too large" in scorer.run(surescore.Task(["some text"])).reason
    assert loads == ["big"]
