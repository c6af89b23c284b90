"""The one place where files and frames become text or tables, and where files are written."""

from surescore._base.files._atomic import replacing
from surescore._base.files._columns import Columns
from surescore._base.files._frames import frame_to_table, is_records
from surescore._base.files._json import Numeral
from surescore._base.files._json_stream import Lazy
from surescore._base.files._limits import check_cells
from surescore._base.files._numbers import VERDICTS, is_number_text, parse_numbers
from surescore._base.files._read import Content, read_table, read_text
from surescore._base.files._records import to_column, to_table
from surescore._base.files._sheet import Sheet, UnknownContentError, normalise_name
from surescore._base.files._sources import File, files_in, find_files

__all__ = [
    "VERDICTS",
    "Columns",
    "Content",
    "File",
    "Lazy",
    "Numeral",
    "Sheet",
    "UnknownContentError",
    "check_cells",
    "files_in",
    "find_files",
    "frame_to_table",
    "is_number_text",
    "is_records",
    "normalise_name",
    "parse_numbers",
    "read_table",
    "read_text",
    "replacing",
    "to_column",
    "to_table",
]
