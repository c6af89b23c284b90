"""Which of a table's headers holds which column of Results."""

from collections.abc import Mapping, Sequence

from surescore._base.errors import InputError
from surescore._base.files import UnknownContentError, normalise_name
from surescore.results._columns import LABELS, NUMBERS
from surescore.results._known import is_known

# A column's own name always wins. Otherwise exactly one of these may be present.
_ALIASES = {
    "model": ("model_name", "model_id", "system"),
    "item": (
        *("item_id", "example_id", "question_id", "instance_id"),
        *("sample_id", "problem_id", "task_id", "doc_id"),
    ),
    "score": (
        *("pass1", "pass@1", "correct", "is_correct", "passed", "resolved", "success"),
        *("acc", "accuracy", "exact_match", "reward"),
    ),
    "benchmark": ("benchmark_id", "benchmark_name", "dataset"),
    "metric": ("metric_name",),
    "run": ("run_id", "seed", "trial", "attempt"),
    "variant": ("scaffold", "prompt_variant"),
    "cost": ("cost_usd", "total_cost"),
    "cluster": ("cluster_id",),
    "item_hash": ("doc_hash",),
}
# Too vague to compete with the names above.
_LAST_RESORTS = {"item": ("id", "question", "example"), "score": ("value", "result")}
_COLUMNS = (*LABELS, *NUMBERS)
_MAPPABLE = (*_COLUMNS, "model_a", "model_b", "winner")


def check_mapping(columns: Mapping[str, str]) -> dict[str, str]:
    """Return ``{column: header}``. A mapping written the other way round means the same."""
    checked: dict[str, str] = {}
    for column, header in columns.items():
        if column not in _MAPPABLE and header in _MAPPABLE:
            column, header = header, column
        if column not in _MAPPABLE:
            raise InputError(f"cannot map {column!r}: the columns are {', '.join(_MAPPABLE)}")
        if checked.setdefault(column, str(header)) != str(header):
            raise InputError(f"the column {column!r} is mapped twice")
    return checked


def known_headers(columns: Mapping[str, str]) -> list[str]:
    aliases = (name for row in (*_ALIASES.values(), *_LAST_RESORTS.values()) for name in row)
    return [*_COLUMNS, *aliases, *columns.values()]


def match_headers(headers: Sequence[str], columns: Mapping[str, str]) -> dict[str, int]:
    """Find the position of each column that is present."""
    spellings = [normalise_name(header) for header in headers]

    def find(names: Sequence[str]) -> list[int]:
        exact = [index for index, header in enumerate(headers) if (header,) == names]
        wanted = set(map(normalise_name, names))
        return exact or [index for index, name in enumerate(spellings) if name in wanted]

    found = {column: find((header,)) for column, header in columns.items()}
    taken = {index for indices in found.values() for index in indices}
    for column, header in columns.items():
        # Among several files, some may already use the usual name.
        if not found[column] and not find((column,)):
            raise UnknownContentError(
                f"there is no column {header!r}; found {quote_headers(headers)}"
            )
    for column in _COLUMNS:
        for names in ((column,), _ALIASES.get(column, ()), _LAST_RESORTS.get(column, ())):
            found[column] = found.get(column) or [i for i in find(names) if i not in taken]
        if len(found[column]) > 1:
            rivals = [headers[index] for index in found[column]]
            raise InputError(
                f"the {column} could be any of {quote_headers(rivals)}. "
                + (how_to_map(column) if len(set(rivals)) > 1 else "Rename all but one")
            )
    matched = {column: indices[0] for column, indices in found.items() if indices}
    rest = [index for index in range(len(headers)) if index not in matched.values()]
    if "item" in matched and len(rest) == 1 and is_known(headers[rest[0]]):
        matched.setdefault("score", rest[0])  # The only other column has a name such as "wer".
    return matched


def is_usual_header(header: str) -> bool:
    return normalise_name(header) in map(normalise_name, known_headers({}))


def find_header(
    headers: Sequence[str], columns: Mapping[str, str], column: str, names: Sequence[str]
) -> int | None:
    """The position of the header that `column` is mapped to, or else of the first of `names`."""
    spellings = [normalise_name(header) for header in headers]
    wanted = map(normalise_name, [columns[column]] if column in columns else names)
    return next((spellings.index(name) for name in wanted if name in spellings), None)


def how_to_map(column: str) -> str:
    return f"Name it with --column {column}=HEADER, or columns={{'{column}': 'HEADER'}}"


def quote_headers(headers: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in headers[:20]) + (", ..." if headers[20:] else "")
