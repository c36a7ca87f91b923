"""Lossless JSON forms of a column. Writing uses NumPy; reading does not pay for its import."""

from __future__ import annotations

import sys
from array import array
from binascii import a2b_base64, b2a_base64
from itertools import accumulate
from typing import Any

import orjson

from rltrack.metrics.contexts import zstd
from rltrack.metrics.points import Column, MixedColumn, as_column, spell, stored_number

_TYPECODES = {"f64": "d", "f32": "f", "i64": "q"}
_ALWAYS_TEXT_BELOW = 16
_MOST_DECIMALS = 6
_SAMPLE = 512


def encode_values(column: Column) -> bytes:
    """Plain numbers, byte-shuffled base64 or scaled decimals: whichever is least on a sample."""
    if len(column) < _ALWAYS_TEXT_BELOW:
        return _text(column)
    middle = max(0, (len(column) - _SAMPLE) // 2)
    sample = as_column(column[middle : middle + _SAMPLE]) if len(column) > _SAMPLE else column
    tried = {form: text for form in (_text, _shuffled, _scaled) if (text := form(sample))}
    forms = sorted(tried, key=lambda form: len(zstd.compressor.compress(tried[form])))
    if sample is column:
        return tried[forms[0]]
    return next(filter(None, (form(column) for form in forms)))


def encode_counter(column: Column) -> bytes:
    """For steps and clocks, whose differences repeat."""
    if isinstance(column, MixedColumn) or column.typecode != "q" or len(column) < 3:
        return _text(column)
    import numpy

    # They are non-negative or small, so a difference cannot overflow.
    deltas = numpy.diff(numpy.frombuffer(column, "q"))
    if deltas[0] > 0 and (deltas == deltas[0]).all():
        return b'{"start":%d,"stride":%d}' % (column[0], deltas[0])
    return b'{"start":%d,"deltas":%b}' % (column[0], encode_values(array("q", deltas.tobytes())))


def decode_column(form: Any, count: int, *, gaps: bool = False) -> Column:
    """Raises ValueError, TypeError, KeyError or OverflowError if the form is damaged."""
    column: Column
    if isinstance(form, list):
        column = as_column(form)
        if isinstance(column, MixedColumn):
            column = as_column([v if gaps and v is None else stored_number(v) for v in form])
    elif "scaled" in form:
        if not 0 <= form["decimals"] <= _MOST_DECIMALS:
            raise ValueError("a column has too many decimals")
        unit, scaled = 10 ** form["decimals"], decode_column(form["scaled"], count)
        if form.get("whole"):
            column = as_column([n / unit if n % unit else n // unit for n in scaled])
        else:
            column = array("d", [n / unit for n in scaled])
    elif "stride" in form:
        start, stride = form["start"], form["stride"]
        column = array("q", list(range(start, start + stride * count, stride)))
    elif "deltas" in form:
        deltas = decode_column(form["deltas"], count - 1)
        column = array("q", list(accumulate(deltas, initial=form["start"])))
    else:
        ((name, text),) = form.items()
        column = _unshuffled(_TYPECODES[name], a2b_base64(text, strict_mode=True))
    if len(column) != count:
        raise ValueError(f"a column has {len(column)} values instead of {count}")
    return column


def _text(column: Column) -> bytes:
    try:
        text = orjson.dumps(column.tolist())
        if b"null" not in text and (isinstance(column, array) or max(column) < 2**63):
            return text
    except TypeError:
        pass
    return orjson.dumps([spell(value) for value in column])


def _scaled(column: Column) -> bytes | None:
    """Rounded figures such as 0.25, as counts of their last decimal. None if that is not exact."""
    if getattr(column, "typecode", "") == "q" or round(column[0], _MOST_DECIMALS) != column[0]:
        return None
    import numpy

    values = numpy.array(column, "d")
    if not (abs(values) < 2**53 / 10**_MOST_DECIMALS).all():
        return None
    is_mixed = isinstance(column, MixedColumn)
    if is_mixed and [type(value) is int for value in column] != (values % 1 == 0).tolist():
        return None  # A reader could not tell which were integers.
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = numpy.rint(values * 10**decimals).astype("q")
        if ((scaled / 10**decimals).view("q") == values.view("q")).all():
            counts = encode_counter(array("q", scaled.tobytes()))
            return b'{"decimals":%d,"scaled":%b%b}' % (
                decimals,
                counts,
                b',"whole":true' * is_mixed,
            )
    return None


def _shuffled(column: Column) -> bytes | None:
    if isinstance(column, MixedColumn):
        return None
    import numpy

    name = "i64" if column.typecode == "q" else "f64"
    values = numpy.frombuffer(column, column.typecode)
    if name == "f64":
        with numpy.errstate(all="ignore"):
            narrow = values.astype("f")
            exact = (narrow.astype("d").view("q") == values.view("q")).all()
        if exact:
            name, values = "f32", narrow
    little_endian = values.astype(values.dtype.newbyteorder("<"), copy=False)
    planes = little_endian.view("B").reshape(-1, values.itemsize).T.tobytes()
    return b'{"%b":"%b"}' % (name.encode(), b2a_base64(planes, newline=False))


def _unshuffled(typecode: str, planes: bytes) -> Column:
    column = array(typecode)
    count, raw = len(planes) // column.itemsize, bytearray(len(planes))
    for plane in range(column.itemsize):
        raw[plane :: column.itemsize] = planes[plane * count : (plane + 1) * count]
    column.frombytes(raw)
    if sys.byteorder == "big":
        column.byteswap()
    return array("d", column.tolist()) if typecode == "f" else column
