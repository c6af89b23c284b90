"""``surescore audit``: one subcommand for each audit."""

import argparse
import contextlib
import dataclasses
from typing import TYPE_CHECKING

import surescore
from surescore._base.errors import InputError, quietly
from surescore._base.notes import listed
from surescore.cli._audit_models import MODEL_AUDITS
from surescore.cli._audit_tables import TABLE_AUDITS
from surescore.cli._input import add_column_argument
from surescore.cli._output import add_output_arguments, collecting_warnings, emit
from surescore.cli._study_options import add_level_argument

if TYPE_CHECKING:
    from surescore._base.files import Columns
    from surescore.audit import Audit

_KEPT_APART, _MOST_APART = ("model", "judge", "benchmark"), 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    audits = parser.add_subparsers(title="audits", metavar="AUDIT", required=True)
    for name, audit in sorted((TABLE_AUDITS | MODEL_AUDITS).items()):
        columns = f" Columns: {', '.join(audit.columns)}." if audit.columns else ""
        command = audits.add_parser(
            name, help=audit.summary, description=audit.summary + columns, allow_abbrev=False
        )
        if audit.takes_model:
            command.add_argument("model", metavar="MODEL", help="a Hugging Face name or a folder")
        for file in audit.files:
            command.add_argument("files", action="append", metavar=file)
        for flag, settings in audit.options.items():
            command.add_argument(flag, **settings)
        if audit.has_intervals:
            add_level_argument(command)
        if audit.columns:
            add_column_argument(command)
            command.add_argument(
                "--where",
                action="append",
                default=[],
                metavar="HEADER=VALUE",
                help="audit only these rows, such as model=a; may be repeated",
            )
        add_output_arguments(command)
        command.set_defaults(audit=audit)


def run(args: argparse.Namespace) -> int:
    from surescore._base.files import Columns

    with collecting_warnings() as notes:
        names = [column.strip("[]") for column in args.audit.columns]
        tables = [Columns(path, names, dict(args.column)) for path in args.files] if names else []
        for condition in args.where if names else ():
            header, equals, value = condition.partition("=")
            if not equals:
                raise InputError(f"--where takes HEADER=VALUE, not {condition!r}")
            tables = [table.only(header, value) for table in tables]
        result = args.audit.run(args, *tables)
        for name in () if args.audit.pools_on_purpose else _KEPT_APART:
            if name not in names:
                result = _unpooled(result, name, tables, args)
    emit(result, args, notes)
    return 0


def _unpooled(
    result: "Audit", name: str, tables: list["Columns"], args: argparse.Namespace
) -> "Audit":
    """If the rows are of several models, say so, and add each one's own figure."""
    found = [{*filter(None, one.labels(name, gaps=True))} for one in tables if name in one]
    values = sorted({value for labels in found if len(labels) > 1 for value in labels})
    if len(values) < 2:
        return result
    measures = dict(result.measures)
    for value in values if len(values) <= _MOST_APART and not args.audit.takes_model else ():
        with contextlib.suppress(InputError), quietly():  # Its rows may be too few.
            own = args.audit.run(args, *(table.only(name, value) for table in tables))
            measures[f"{own.statistic}, {value} alone"] = surescore.Estimate(
                own.estimate, own.low, own.high
            )
    note = (
        f"This pools the rows of {len(values):,} {name}s ({listed(values)}). To audit one of them, "
        f"pass --where {name}=NAME."
    )
    return dataclasses.replace(result, measures=measures, warnings=(*result.warnings, note))
