"""A model behind a server scores as it does here. Ours has the limits of vLLM or of SGLang."""

import functools
import http.server
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest
import torch

import surescore
from surescore import InputError, Task
from surescore.cli import main
from surescore.scoring import _server
from tiny_models import CORPUS, QUESTIONS, column, tiny_model, tiny_tokenizer

MODEL, OTHER = tiny_model("llama"), tiny_model("llama", seed=1)
KEY = "sk-not-a-real-key"
CARDS = [{"id": "tiny", "max_model_len": 34}, {"id": "lora", "parent": "tiny"}]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        status = 200 if self.path == "/v1/models" else 404
        self.answer(status, {"data": [{"owned_by": self.server.kind} | card for card in CARDS]})

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "echo" not in body:
            self.write(body)
            return
        prompt, is_vllm = body["prompt"], server.kind == "vllm"
        model = OTHER if body["model"] == ("lora" if is_vllm else "tiny:lora") else server.model
        with server.lock:
            server.prompts.append(prompt)
            status = server.status_of(len(server.prompts))
            server.n_open += 1
            server.most_open = max(server.most_open, server.n_open)
        time.sleep(0.005)
        with server.lock, torch.no_grad():
            rows = server.finish(model(torch.tensor([prompt])).logits[0])
            server.n_open -= 1
        if status != 200 or len(prompt) > 34 - (1 if is_vllm else 6):
            self.answer(400 if status == 200 else status, {"error": self.headers["Authorization"]})
            return
        tokens = [*prompt[1:], int(rows[-1].argmax())]
        logprobs = [None, *rows[range(len(rows)), tokens].tolist()]
        tops = [None, *({"best": float(row.max())} for row in rows)]
        found = {"token_logprobs": logprobs[server.echoed], "top_logprobs": tops[server.echoed]}
        self.answer(200, {"choices": [{"logprobs": found}]})

    def write(self, body):
        """It repeats the question backwards. Its chats take only OpenAI's newer limit."""
        self.server.prompts.append(body)
        if "messages" in body and (self.path != "/v1/chat/completions" or "max_tokens" in body):
            self.answer(400, {"error": "use max_completion_tokens"})
            return
        text = (body.get("prompt") or body["messages"][-1]["content"])[::-1]
        most = body.get("max_tokens") or body["max_completion_tokens"]
        choice = {"text": text[:most], "message": {"content": text[:most]}}
        choice["finish_reason"] = "length" if len(text) > most else "stop"
        self.answer(200, {"choices": [choice], "usage": {"completion_tokens": len(text[:most])}})

    def answer(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(_server, "_RETRIES", _server._RETRIES.new(backoff_max=0))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(lock=threading.Lock(), prompts=[], n_open=0, most_open=0)
        server.status_of, server.echoed = lambda number: 200, slice(None)
        server.kind, server.model, server.finish = "vllm", MODEL, lambda x: x.log_softmax(-1)
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def score(server, task, /, model="tiny", **options):
    url = f"http://127.0.0.1:{server.server_port}/v1"
    return surescore.score(model, task, **{"server": url, "tokenizer": tiny_tokenizer()} | options)


@pytest.mark.parametrize("task", [QUESTIONS, [" ".join(CORPUS)]], ids=["choices", "windows"])
def test_scores_are_the_local_ones_despite_a_busy_server(server, task):
    server.status_of = lambda number: (200, 429, 200, 503)[number % 4] if number < 9 else 200
    found = score(server, task, concurrency=3).to_arrow()["score"].to_pylist()
    local = surescore.score(MODEL, task, tokenizer=tiny_tokenizer(), max_length=32)
    assert found == pytest.approx(local.to_arrow()["score"].to_pylist(), abs=1e-3)
    assert 1 < server.most_open <= 3


@pytest.mark.filterwarnings("ignore:.*were cut off")
@pytest.mark.parametrize("chat", [False, True])
def test_a_server_writes_answers_without_a_tokenizer(server, chat, tmp_path):
    items = [{"question": text, "answer": 21} for text in ("12 si", "9;12", "a long way to 12")]
    options = {"temperature": 0.5, "attempts": 2, "max_new_tokens": 6, "stop": [*"wxyz", ";"]}
    task = Task(items, grader="number", chat=chat, **options)
    results = score(server, task, tokenizer=None)
    assert column(results, "response")[::2] == ["is 21", "21", "21 ot "]
    assert column(results, "cut_off")[::2] == [False, False, True]
    assert column(results, metric="maj@2") == [1, 1, 1]
    assert len({body["seed"] for body in server.prompts}) == 6
    assert all(len(body["stop"]) == 4 for body in server.prompts)
    url = f"http://127.0.0.1:{server.server_port}/v1"
    assert surescore.race(["tiny", "lora"], task, server=url, output=tmp_path / "r").n_items == 3


def test_a_run_goes_on_after_the_server_fails_and_stores_no_key(server, tmp_path):
    tasks = [Task(QUESTIONS, name="quiz"), Task(CORPUS[:1], name="prose")]
    n_choices = sum(len(question["choices"]) for question in QUESTIONS)
    server.status_of = lambda number: 200 if number <= n_choices else 503
    with pytest.raises(OSError, match="status 503") as caught:
        score(server, tasks, output=tmp_path / "out")
    assert "Bearer ***" in str(caught.value)
    assert KEY.encode() not in (tmp_path / "out.partial").read_bytes()
    server.status_of, server.prompts = lambda number: 200, []
    results = score(server, tasks, output=tmp_path / "out")
    assert len(server.prompts) <= 2 + 4  # Some saved ones are scored again.
    assert None not in column(results)
    assert KEY not in json.dumps(results.provenance)


@pytest.mark.parametrize(("kind", "length"), [("vllm", 32), ("sglang", 26)])
def test_an_adapter_is_scored_in_full_windows(server, kind, length):
    server.kind, task = kind, [" ".join(CORPUS)]
    local = surescore.score(OTHER, task, tokenizer=tiny_tokenizer(), max_length=length)
    assert column(score(server, task, "lora")) == pytest.approx(column(local), abs=1e-3)


def test_other_weights_are_refused_and_rounding_is_not(server, tmp_path):
    tasks = [Task(CORPUS[:2], name="first"), Task(CORPUS[2:3], name="second")]

    def swap(done, total):
        if len(server.prompts) == 2 and done < total:
            server.model = OTHER

    server.status_of = lambda number: 503 if number == 3 else 200  # It is started again.
    for progress in (swap, None):
        with pytest.raises(InputError, match="now serves other weights"):
            score(server, tasks, output=tmp_path / "out", progress=progress)
    server.model = MODEL
    server.finish = lambda logits: (logits + 0.05 * torch.randn_like(logits)).log_softmax(-1)
    torch.manual_seed(0)
    assert None not in column(score(server, tasks, output=tmp_path / "out", concurrency=1))


def test_a_race_notices_other_weights(server, tmp_path):
    options = {"server": os.environ["OPENAI_BASE_URL"], "tokenizer": tiny_tokenizer()}
    go = functools.partial(surescore.race, ["tiny", "lora"], CORPUS, output=tmp_path / "out")
    assert go(**options).to_dict() == go(**options).to_dict()
    server.model = OTHER
    with pytest.raises(InputError, match="now serves other weights as 'tiny'"):
        go(**options)


def test_a_key_goes_only_to_its_own_service(server, monkeypatch, capsys, tmp_path):
    server.status_of = lambda number: 401  # The reply repeats the header.
    url = os.environ["OPENAI_BASE_URL"]
    for owner in ("", url.replace("http:", "https:"), url.replace("/v1", "0/v1")):
        monkeypatch.setenv("OPENAI_BASE_URL", owner)
        assert not _server.key_for(url)
    with pytest.raises(InputError, match='"error": null'):
        score(server, CORPUS[:1])
    with pytest.raises(InputError, match=r"Bearer \*\*\*"):
        score(server, CORPUS[:1], api_key="own")
    tiny_tokenizer().save_pretrained(tmp_path)
    (task := tmp_path / "task.txt").write_text(CORPUS[0])
    command = ["score", "tiny", str(task), "--tokenizer", str(tmp_path), "--server", url]
    assert main([*command, "--api-key-env", "OPENAI_API_KEY"]) == 2
    assert "Bearer ***" in " ".join(capsys.readouterr().err.split())
    with pytest.raises(SystemExit):
        main([*command, "--api-key-env", KEY])
    assert KEY not in capsys.readouterr().err


def test_a_refused_connection_is_tried_for_a_minute(monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    with socket.socket() as unheard, pytest.raises(OSError, match="cannot reach"):  # noqa: PT012
        unheard.bind(("127.0.0.1", 0))
        surescore.score("m", CORPUS, server=f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")
    assert 55 < sum(waits) < 75


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_a_hung_server_does_not_outlast_ctrl_c(server):
    asked, released = threading.Event(), threading.Event()
    server.status_of = lambda number: (asked.set(), released.wait(), 200)[-1]
    program = (
        "import signal, sys, numpy\n"
        "from surescore.scoring import _engine, _requests, _server\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "server = _server.Server(sys.argv[1], 'tiny', name=None, concurrency=2, api_key=None)\n"
        "_engine.run_requests(server, [_requests.Request(numpy.arange(3), 2)])"
    )
    command = [sys.executable, "-c", program, os.environ["OPENAI_BASE_URL"]]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as script:
        try:
            assert asked.wait(60)
            script.send_signal(signal.SIGINT)
            assert script.wait(30) == -signal.SIGINT
        finally:
            released.set()
            script.kill()


def test_an_address_without_its_path_gets_a_hint(server):
    with pytest.raises(InputError, match=r"status 404.*usually ends in /v1"):
        score(server, QUESTIONS, server=f"http://127.0.0.1:{server.server_port}")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"echoed": slice(-1, None)}, {}, "does not answer with the log-probabilities of a prompt"),
        ({"echoed": slice(1, None)}, {}, "does not answer with the log-probabilities of a prompt"),
        ({"status_of": lambda number: 401}, {}, "Give its key with api_key="),
        ({"finish": lambda logits: logits + 20}, {}, "cannot be log-probabilities"),
        ({"finish": lambda logits: logits - 100}, {}, "cannot be log-probabilities"),
        ({}, {"model": "huge"}, r"has no model 'huge'; it has \['tiny', 'lora'\]"),
        ({}, {"server": "http://me:secret@127.0.0.1/v1"}, "with no password"),
        ({}, {"reference": MODEL}, "no device, dtype"),
    ],
)
def test_what_cannot_work_says_why(server, change, options, message):
    vars(server).update(change)
    with pytest.raises(InputError, match=message):
        score(server, QUESTIONS, **options)
