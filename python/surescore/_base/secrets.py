"""Credentials, which must never reach a name, a stored file or a page."""

import functools
import hashlib
import re
from collections.abc import Mapping
from typing import Any

_NAME = (
    r"\w*(?:api|access|secret|private|subscription)[_-]?keys?|auth|pwd|passwd"
    r"|(?:\w*(?:auth|hf|hub|api|access|bearer|session|refresh)_?)?token"
    r"|\w*(?:secret|password|passphrase|credential|authorization|cookie)\w*|\w*headers"
)
_SECRET_NAME = re.compile(_NAME)
# These also name an answer's key or a tokenizer's token, so the value has to agree.
_KEY_NAME, _OPAQUE = re.compile(r"\w*(?:key|token)"), re.compile(r"(?=[\w.+/=-]*\d)[\w.+/=-]{16,}")
_HIDDEN = "***"
_ISSUED = re.compile(
    r"(?<![A-Za-z\d])(?:"
    r"(?:sk|pk|rk|xai|pplx|nvapi|tvly|glpat|xox[a-z])[-_](?=[\w-]{0,200}?[A-Za-z\d]{16})[\w-]+"
    r"|(?:hf|gh[pousr]|github_pat|gsk|r8|fw|tgp_v1|wandb_v1|lsv2_pt)_(?=\w{0,200}?[A-Za-z\d]{20})[\w-]+"
    r"|(?:AKIA|ASIA)[A-Z\d]{16}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|eyJ[\w-]{8,500}\.[\w-]+\.[\w-]+"
    r"|[Bb]earer (?=[\w.+/=-]{0,200}[\d=])[\w.+/=-]{8,}"
    r"|Basic (?=[\w+/=]{0,200}[\d=])(?:[A-Za-z\d+/=]{4}){2,}(?![\w.-])"
    r")|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*"
)
_LOGIN = re.compile(r"(?<=://)[^/\s]{1,500}@")
# As in a query, a command line, or a dict that was printed.
_ASSIGNED = re.compile(
    rf"""(?<!\w)((?:{_NAME})(?:=|["']: ?)["']?|--(?:api-key|(?:hf-)?token|password) )"""
    r"""(?!\d+\b)[^\s,&;"'(){}]{6,}"""
    rf"""|(?<!\w)((?:{_KEY_NAME.pattern}|sig)(?:=|["']: ?)["']?){_OPAQUE.pattern}""",
    re.IGNORECASE,
)


def without_secrets(value: Any) -> Any:
    """Copy JSON data, without the entries that are secrets and with any in a text hidden."""
    if isinstance(value, Mapping):
        kept = {k: without_secrets(v) for k, v in value.items() if not _is_secret(str(k), v)}
        return {
            name: one for name, one in kept.items() if not (type(one) is str and one == _HIDDEN)
        }
    if isinstance(value, list | tuple):
        return [without_secrets(one) for one in value]
    return _hide(value) if isinstance(value, str) else value


def safe_label(label: str | None) -> str | None:
    """Hide a secret in a name. Names that only look like keys must stay apart, so add a hash."""
    if label is None or (shown := _hide(label)) == label:
        return label
    is_setting = "=" in shown or _HIDDEN not in shown
    return shown if is_setting else f"{shown} {hashlib.sha256(label.encode()).hexdigest()[:6]}"


def _is_secret(name: str, value: object) -> bool:
    if type(value) in (int, float):
        return False
    word = name.lower().replace("-", "_")[-60:]
    is_opaque = isinstance(value, str) and _KEY_NAME.fullmatch(word) and _OPAQUE.fullmatch(value)
    return bool(is_opaque or _SECRET_NAME.fullmatch(word))


@functools.lru_cache(maxsize=4096)
def _hide(text: str) -> str:
    return _ASSIGNED.sub(rf"\1\2{_HIDDEN}", _LOGIN.sub("", _ISSUED.sub(_HIDDEN, text)))
