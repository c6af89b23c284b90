"""One file for each harness. docs/reference/formats.md says what each one reads."""

from surescore.io._formats import (
    _bfcl,
    _evalplus,
    _every_eval_ever,
    _hal,
    _harbor,
    _helm,
    _inspect,
    _lighteval,
    _lm_eval,
    _mt_bench,
    _promptfoo,
    _swe_bench,
    _tau_bench,
    _terminal_bench,
)

_MODULES = (
    *(_lm_eval, _lighteval, _inspect, _helm, _every_eval_ever, _evalplus, _bfcl, _mt_bench),
    *(_swe_bench, _terminal_bench, _harbor, _tau_bench, _hal, _promptfoo),
)
FORMATS = {module.FORMAT.name.lower().replace(" ", "-"): module.FORMAT for module in _MODULES}
