"""The column names that data vendors use, compared without case, spaces or punctuation."""

import re

DATE_NAMES = {"date", "dates", "datetime", "timestamp", "time", "month", "week", "day", "year", "period"} | {
    "caldt",
    "data",
    "datum",
    "fecha",
    "observationdate",
}
# The next three are in order of preference.
SYMBOL_NAMES = ("permno", "symbol", "ticker", "asset", "isin", "security", "stock", "fund", "id", "name")
ADJUSTED_FIELDS = ("adjclose", "adjustedclose", "closeadj", "adjusted", "adjprice", "adjustedprice")
_CLOSE_FIELDS = ("close", "closelast", "closeprice", "closingprice", "pxlast", "lastprice", "last")
PRICE_FIELDS = (*ADJUSTED_FIELDS, *_CLOSE_FIELDS, "price", "prc", "nav")
RETURN_FIELDS = ("return", "returns", "ret", "totalreturn")
QUOTE_FIELDS = {*PRICE_FIELDS, "open", "high", "low", "volume", "vol", "change"} | {
    "dividends",
    "stocksplits",
    "capitalgains",
}

_RATE_NAME = re.compile(r"(?<![a-z])(rf|rate|yield|t.?bills?|risk.?free)(?![a-z])", re.IGNORECASE)


def plain(name: str) -> str:
    """`Adj Close**` and `adj_close` are both `adjclose`."""
    return re.sub(r"[\W_]", "", name).lower()


def names_a_rate(name: str) -> bool:
    return _RATE_NAME.search(name) is not None
