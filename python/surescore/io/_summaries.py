"""Spreadsheets' rows and columns of sums and means, which must not count as data."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from surescore._base.arrays import Floats, Indices
from surescore._base.errors import InputError
from surescore._base.notes import listed
from surescore.io._run import Reading, warn

UNNAMED = "(no label)"
_WORD = r"((grand |sub-?)?totals?|sum|mean|average|avg|overall)([_-](score|acc|accuracy|correct))?"
_BARE = rf"(?i)^[ (*]*({_WORD}|no label)[ .:)*]*$"
_LABEL = rf"(?i)(^|[\s(*]){_WORD}($|[\s.:)*])|^\(no label\)$"
_STATISTIC = re.compile(r"(?i)\W*(n|count|s[de]|std\w*|median|(min|max)(imum)?|variance)\W*")
_KEYS = ("item", "model", "benchmark", "metric", "run", "variant", "step")
_MAX_CELLS = 2**20  # A larger table was not summed up by hand.
# How often ordinary data may pass for a sum, a mean, a mean in percent, and a count.
_CHANCES = np.array([0.01, 0.001, 0.01, 0.01])
_Mask = NDArray[np.bool_]


def without_summaries(table: pa.Table, source: str, reading: Reading, *, is_file: bool) -> _Mask:
    """Choose all rows but those whose label and numbers both say that they sum up others."""
    coded = {
        name: table[name].cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
        for name in _KEYS
        if name in table.column_names
    }
    codes = {name: one.indices.to_numpy().astype(np.intp) for name, one in coded.items()}
    scores, keep = table["score"].to_numpy(), np.ones(len(table), bool)
    for axis in (name for name in _KEYS[:3] if name in codes):
        labels, code = coded[axis].dictionary, codes[axis]
        names = labels.to_numpy(False)
        is_kept, is_dropped = (
            np.asarray(pc.is_in(labels, pa.array(one, pa.string())))
            for one in (reading.keep, reading.drop)
        )
        is_said = pc.match_substring_regex(labels, _LABEL).to_numpy(False) & ~is_kept & ~is_dropped
        is_bare = pc.match_substring_regex(labels, _BARE).to_numpy(False) & is_said
        is_out, before = is_said | is_dropped, keep.copy()
        # Each benchmark has items of its own, and so its own totals.
        part = codes.get("benchmark", 0 * code) * (axis == "item")
        order = np.flatnonzero(keep)[np.argsort(part[keep], kind="stable")]
        parts = np.split(order, np.flatnonzero(np.diff(part[order])) + 1)
        for rows in parts if is_said.any() or (is_file and len(table) <= _MAX_CELLS) else ():
            own, entry = np.unique(code[rows], return_inverse=True)
            series = _combined([one[rows] for name, one in codes.items() if name != axis])
            if len(own) < 2 or len(own) * (series.max() + 1) > 4 * _MAX_CELLS:
                continue
            grid = np.full((len(own), series.max() + 1), np.nan)
            grid[entry, series] = scores[rows]
            is_total = _totals(grid, is_out[own], is_bare[own], np.arange(len(own))) & is_said[own]
            keep[rows[is_total[entry]]] = False
            unsure = _unlabelled(grid, is_out[own]) if is_file else []
            if is_file and is_total.any():
                unsure += [i for i in range(len(own))[-6:] if _STATISTIC.fullmatch(names[own[i]])]
            if found := [names[i] for i in dict.fromkeys(own[unsure]) if not (is_kept | is_out)[i]]:
                raise InputError(
                    f"{listed([f'{one!r:.60}' for one in found])} may sum up the other {axis}s. "
                    f"To leave it out, pass --drop {found[0]!r:.60}, or drop=[...]; to count it, "
                    f"--keep {found[0]!r:.60}, or keep=[...]"
                )
        # Subtotals share one label, and a grand total belongs to no one model.
        if is_said[left := code[keep]].any():
            is_total = _totals(scores[keep, None], is_out[left], is_bare[left], left)
            keep[keep] = ~(is_total & is_said[left])
        for name in names[np.unique(code[before & ~keep])]:
            warn(f"{source}: left out {name!r:.60}, which sums up the other {axis}s")
        keep &= ~is_dropped[code]
        for name in set(names[is_bare & np.isin(np.arange(len(names)), code[keep])]) - {UNNAMED}:
            warn(f"{source}: {name!r} counts as data. If it sums up the other {axis}s, use --drop")
    return keep


def _combined(columns: list[Indices]) -> Indices:
    """Number the distinct rows."""
    key = 0 * columns[0]
    for column in columns:
        coded = pa.array(key * (column.max(initial=0) + 1) + column).dictionary_encode()
        key = coded.indices.to_numpy().astype(np.intp)
    return key


def _step(grid: Floats) -> Floats:
    """The last decimal place that each row uses."""
    is_finer = [(np.abs(grid - grid.round(n)) > 1e-10).any(axis=1, keepdims=True) for n in range(7)]
    return np.asarray(10.0 ** -np.sum(is_finer, axis=0))


def _agreements(grid: Floats, is_out: _Mask, slack: Floats, least: int) -> _Mask:
    """Whether each row sums up all others, those above, or its section, in each of four ways."""
    is_there = np.isfinite(grid)
    counted = is_there & ~is_out[:, None]
    own = np.array([np.where(counted, grid, 0), counted])
    above = own.cumsum(axis=1) - own
    start = np.maximum.accumulate(np.append(0, np.where(is_out, np.arange(len(grid)), 0)[:-1]))
    found = []
    for total, n in (own.sum(axis=1, keepdims=True) - own, above, above - above[:, start]):
        mean, counts = total / np.maximum(n, 1), is_there & (n >= least)
        for target in (total, mean, 100 * mean, n):
            differs = counts & ~(np.abs(grid - target) <= slack)
            found.append(counts.any(axis=1) & ~differs.any(axis=1))
    return np.reshape(found, (3, 4, -1))


def _totals(grid: Floats, is_out: _Mask, is_bare: _Mask, label: Indices) -> _Mask:
    """Find the labels whose numbers all agree. "two sum" also needs some that no item has."""
    if not is_out.any():
        return is_out
    slack = np.maximum(0.00501 + 0.005 * np.abs(grid), 0.501 * (_step(grid) % 1))
    agrees = np.asarray(_agreements(grid, is_out, slack, 1)[:, :3].any(axis=1))
    is_evidence = is_bare & agrees[0]
    for index in np.flatnonzero(is_out & agrees.any(axis=0))[:1000]:
        is_evidence[index] |= not (grid[~is_out] == grid[index]).all(axis=1).any()
    return np.isin(label, label[is_evidence]) & ~np.isin(label, label[~agrees.any(axis=0)])


def _unlabelled(grid: Floats, is_out: _Mask) -> list[int]:
    """Find the rows that sum up others more exactly than chance would."""
    step, span = _step(grid), np.fmax.reduce(grid) - np.fmin.reduce(grid)
    slack = np.where(20 * step <= span, 0.6 * step, 1e-6)
    agrees, found = _agreements(grid, is_out, slack, 2).any(axis=0) & ~is_out, []
    hits = np.flatnonzero(agrees.any(axis=0)).tolist()
    for index in dict.fromkeys(hits[:10] + hits[-10:]):
        others = np.sort(grid[~is_out & (np.arange(len(grid)) != index)], axis=0)
        # Good and Turing: a new value is about as likely as the values that were seen once.
        differs = np.pad(others[1:] != others[:-1], ((1, 1), (0, 0)), constant_values=True)
        n_once = (differs[1:] & differs[:-1] & np.isfinite(others)).sum(axis=0)
        is_new = (others != grid[index]).all(axis=0) & np.isfinite(grid[index]) & (span > 0)
        chances = (n_once + 1)[is_new] / (len(others) + 1) * step[index] / span[is_new]
        chance = np.minimum(chances, 1).prod() * (1 if index in (0, len(grid) - 1) else len(grid))
        if others.size >= 8 and (agrees[:, index] & (chance < _CHANCES)).any():
            found.append(index)
    return found
