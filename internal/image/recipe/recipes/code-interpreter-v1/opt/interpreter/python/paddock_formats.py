"""The forms of a result that E2B's SDKs have beyond Jupyter's own."""

import json
import sys
from collections.abc import Callable
from typing import Any

from IPython.core.formatters import BaseFormatter

import paddock_charts

MAX_VALUES = 100_000
MAX_JSON_BYTES = 1 << 20


def is_a(value: object, module: str, name: str) -> bool:
    """Is isinstance without the import."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def as_columns(value: Any) -> object:
    if not is_a(value, "pandas", "DataFrame") or value.size > MAX_VALUES:
        return None
    options = {"orient": "values", "date_format": "iso", "double_precision": 15, "default_handler": str}
    return {str(name): json.loads(column.to_json(**options)) for name, column in value.items()}


def as_chart(value: Any) -> object:
    return paddock_charts.describe(value) if is_a(value, "matplotlib.figure", "Figure") else None


def as_json(value: Any) -> object:
    if len(value) > MAX_VALUES:
        return None
    text = json.dumps(value, allow_nan=False)
    return json.loads(text) if len(text) <= MAX_JSON_BYTES else None


def optional(convert: Callable[[Any], object]) -> Callable[[Any], object]:
    """A value that does not fit an extra form is shown without it."""

    def attempt(value: Any) -> object:
        try:
            return convert(value)
        except Exception:
            return None

    return attempt


def register(shell: Any) -> None:
    formats = shell.display_formatter
    for mime, convert in {"application/vnd.paddock.data+json": as_columns, "application/vnd.paddock.chart+json": as_chart}.items():
        # Not by for_type, which matplotlib undoes for figures.
        kind = type("Formatter", (BaseFormatter,), {"__call__": staticmethod(optional(convert))})
        formats.formatters[mime] = kind(parent=formats)
        formats.active_types = [*formats.active_types, mime]
    for container in (dict, list):
        formats.formatters["application/json"].for_type(container, optional(as_json))
