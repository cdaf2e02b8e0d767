"""pandas's frames, series, indexes and scalars as data. Imported only once such a value is met.

Each column is stored under its own name, so that a redaction rule for a field covers a column of that name.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

from . import leaves
from .leaves import Layout
from .numpy_types import numpy
from .shapes import class_name

pandas = import_module("pandas")


def _values_parts(column: Any) -> list[object]:
    """The values of a series or an index, after a layout that says how to read them."""
    dtype = column.dtype
    if isinstance(dtype, numpy.dtype):
        return [Layout(["numpy"]), column.to_numpy()]
    if isinstance(dtype, pandas.CategoricalDtype):
        return [Layout(["category", bool(dtype.ordered)]), dtype.categories, column.array.codes]
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return [Layout(["zoned"]), column.array.tz_convert(None).to_numpy(), _zone(dtype.tz)]
    return [Layout(["named", str(dtype)]), column.array.to_numpy(dtype=object, na_value=None).tolist()]


def _values_from(parts: list[Any]) -> Any:
    match parts:
        case [["numpy"], array]:
            return array
        case [["category", ordered], categories, codes]:
            return pandas.Categorical.from_codes(codes, categories, ordered)
        case [["zoned"], in_utc, zone]:
            return pandas.DatetimeIndex(in_utc).tz_localize("UTC").tz_convert(zone).array
        case [["named", dtype], items]:
            return pandas.array(items, dtype=dtype)
    raise ValueError("an unknown kind of column")


def _zone(zone: Any) -> object:
    """pytz's zones are stored by name. Those of the standard library are values that can be stored as they are."""
    return Layout(zone.zone) if getattr(zone, "zone", None) else zone


def _series(parts: list[Any], index: Any, name: object = None) -> Any:
    values = _values_from(parts)
    return pandas.Series(values, index, values.dtype, name)  # given the dtype, pandas does not guess another


def _index_parts(index: Any) -> list[object]:
    names = list(index.names)
    if isinstance(index, pandas.RangeIndex):
        return [Layout(["range", index.start, index.stop, index.step]), names]
    if isinstance(index, pandas.MultiIndex):
        return [Layout(["levels"]), names, list(index.levels), [numpy.asarray(codes) for codes in index.codes]]
    return [Layout(["values", getattr(index, "freqstr", None)]), names, _values_parts(index)]


def _index_from(parts: list[Any]) -> Any:
    match parts:
        case [["range", start, stop, step], [name]]:
            return pandas.RangeIndex(start, stop, step, name=name)
        case [["levels"], names, levels, codes]:
            return pandas.MultiIndex(levels, codes, names=names)
        case [["values", frequency], [name], stored]:
            values = _values_from(stored)
            index = pandas.Index(values, values.dtype, name=name, tupleize_cols=False)
            return index if frequency is None else type(index)(index, freq=frequency)
    raise ValueError("an unknown kind of index")


def _frame_parts(frame: Any) -> list[object]:
    columns = [{str(label): _values_parts(frame.iloc[:, number])} for number, label in enumerate(frame.columns)]
    return [frame.index, frame.columns, columns]


def _frame_from(parts: list[Any]) -> Any:
    index, labels, columns = parts
    rows = pandas.RangeIndex(len(index))  # the real index may repeat a label, and then the columns would not align
    series = [_series(stored, rows) for column in columns for stored in column.values()]
    frame = pandas.DataFrame(dict(enumerate(series)), rows)
    frame.index, frame.columns = index, labels
    return frame


def _timestamp_parts(timestamp: Any) -> list[object]:
    return [timestamp.to_datetime64(), _zone(timestamp.tz)]


def _timestamp_from(parts: list[Any]) -> Any:
    timestamp, zone = pandas.Timestamp(parts[0]), parts[1]
    return timestamp if zone is None else timestamp.tz_localize("UTC").tz_convert(zone)


def _names(*classes: str) -> str:
    return " ".join(class_name(getattr(pandas, name)) for name in classes)


_INDEXES = _names("Index", "RangeIndex", "MultiIndex", "DatetimeIndex", "TimedeltaIndex", "CategoricalIndex")
leaves.register("pandas.frame", _names("DataFrame"), _frame_parts, _frame_from, mutable=True)
leaves.register(
    "pandas.series",
    _names("Series"),
    lambda series: [{str(series.name): _values_parts(series)}, series.index, series.name],
    lambda parts: _series(*parts[0].values(), *parts[1:]),
    mutable=True,
)
leaves.register("pandas.index", _INDEXES, _index_parts, _index_from, mutable=True)
leaves.register("pandas.timestamp", _names("Timestamp"), _timestamp_parts, _timestamp_from)
leaves.register("pandas.timedelta", _names("Timedelta"), lambda span: span.to_timedelta64(), pandas.Timedelta)
leaves.register("pandas.na", class_name(type(pandas.NA)), lambda _: None, lambda _: pandas.NA)
leaves.register("pandas.nat", class_name(type(pandas.NaT)), lambda _: None, lambda _: pandas.NaT)
