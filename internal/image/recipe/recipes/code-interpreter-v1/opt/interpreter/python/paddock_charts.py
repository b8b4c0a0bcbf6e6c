"""Describes a matplotlib figure by the data in it."""

import math
import re
from typing import Any

Chart = dict[str, Any]

MAX_POINTS = 100_000
UNIT = re.compile(r"[(\[]([^()\[\]]+)[)\]]\s*$")


def describe(figure: Any) -> Chart | None:
    charts = [describe_axes(axes) for axes in figure.axes if axes.get_label() != "<colorbar>"]
    title = figure._suptitle.get_text() if figure._suptitle else None
    if len(charts) > 1:
        return {"type": "superchart", "title": title, "elements": charts}
    return charts[0] | {"title": charts[0]["title"] or title} if charts else None


def describe_axes(axes: Any) -> Chart:
    """A plot of mixed kinds, or of another kind, is unknown."""
    artists = [*axes.lines, *axes.collections, *axes.patches, *axes.images]
    kinds = {type(artist).__name__ for artist in artists}
    chart: Chart = {"type": "unknown", "elements": []}
    if kinds == {"Line2D"} and not is_box_plot(axes):
        chart = points("line", axes, [(line, line.get_xydata()) for line in axes.lines])
    elif kinds == {"PathCollection"}:
        chart = points("scatter", axes, [(dots, dots.get_offsets()) for dots in axes.collections])
    elif kinds == {"Rectangle"} and axes.containers:
        chart = bars(axes)
    elif kinds - {"Shadow"} == {"Wedge"}:
        chart = pie([patch for patch in axes.patches if type(patch).__name__ == "Wedge"])
    return chart | {"title": axes.get_title() or None}


def is_box_plot(axes: Any) -> bool:
    """That is drawn as lines too: each box has an outline, two whiskers, two caps and a median."""
    shapes = [line.get_xydata() for line in axes.lines]
    return len(shapes) >= 6 and any(len(shape) in (5, 11) and (shape[0] == shape[-1]).all() for shape in shapes)


def labels(x_label: str, y_label: str) -> Chart:
    chart: Chart = {}
    for name, label in (("x", x_label), ("y", y_label)):
        unit = UNIT.search(label)
        chart |= {f"{name}_label": label or None, f"{name}_unit": unit[1] if unit else None}
    return chart


def name_of(artist: Any, index: int) -> str:
    label = str(artist.get_label())
    return f"Group {index}" if label.startswith("_") else label


def number(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def scale_of(axis: Any) -> str:
    converter = type(getattr(axis, "converter", None)).__name__
    if "Date" in converter or converter == "PeriodConverter":
        return "datetime"
    return "categorical" if "Category" in converter else str(axis.get_scale())


def reader(axis: Any) -> Any:
    """Returns what turns a place on the axis back into the value that was plotted."""
    scale = scale_of(axis)
    if scale == "categorical":
        return lambda value: axis.get_major_formatter()(value)
    if scale != "datetime":
        return number
    if frequency := getattr(axis, "freq", None):  # pandas counts periods
        from pandas import Period

        return lambda value: Period(ordinal=int(value), freq=frequency).start_time.isoformat()
    from matplotlib.dates import num2date

    return lambda value: num2date(value).isoformat()


def points(kind: str, axes: Any, series: list[tuple[Any, Any]]) -> Chart:
    if sum(len(pairs) for _, pairs in series) > MAX_POINTS:
        return {"type": "unknown", "elements": []}
    chart = labels(axes.get_xlabel(), axes.get_ylabel()) | {"type": kind}
    read_x, read_y = reader(axes.xaxis), reader(axes.yaxis)
    for name, axis, read in (("x", axes.xaxis, read_x), ("y", axes.yaxis, read_y)):
        chart[f"{name}_scale"] = scale_of(axis)
        chart[f"{name}_ticks"] = [read(tick) for tick in axis.get_ticklocs()]
        chart[f"{name}_tick_labels"] = [label.get_text() for label in axis.get_ticklabels()]
    chart["elements"] = [
        {"label": name_of(artist, index), "points": [[read_x(x), read_y(y)] for x, y in pairs]}
        for index, (artist, pairs) in enumerate(series)
    ]
    return chart


def bars(axes: Any) -> Chart:
    """The categories count as x, also where the bars lie flat."""
    flat = axes.containers[0].orientation == "horizontal"
    across, along = (axes.yaxis, axes.xaxis) if flat else (axes.xaxis, axes.yaxis)
    names = {float(tick): label.get_text() for tick, label in zip(across.get_ticklocs(), across.get_ticklabels())}
    named = scale_of(across) == "categorical" or type(across.get_major_locator()).__name__ == "FixedLocator"
    elements = []
    for index, group in enumerate(axes.containers):
        for bar, value in zip(group.patches, group.datavalues):
            middle = bar.get_y() + bar.get_height() / 2 if flat else bar.get_x() + bar.get_width() / 2
            label = names[min(names, key=lambda tick: abs(tick - float(middle)))] if named and names else reader(across)(round(middle, 10))
            elements.append({"label": str(label), "value": number(value), "group": name_of(group, index)})
    return labels(across.get_label_text(), along.get_label_text()) | {"type": "bar", "elements": elements}


def pie(wedges: list[Any]) -> Chart:
    elements = [{"label": part.get_label(), "angle": abs(float(part.theta2 - part.theta1)), "radius": float(part.r)} for part in wedges]
    return {"type": "pie", "elements": elements}
