"""A doubtful or faulty file gets one line that names the cause, and never a guess or a traceback."""

import random

import numpy as np
import pandas as pd
import pytest

from mcalloc.errors import InputError, spelling_options
from mcalloc.io import read_returns
from mcalloc.io.table import MAX_BYTES


def table(*rows, header="date,A,B", separator=","):
    return "\n".join([header, *(f"2020-{month:02}-28{separator}{row}" for month, row in enumerate(rows, 1))])


LOSS_AND_GAIN = ("0.01,-0.02", "-0.03,0.04")
REFUSED = {
    "is empty": "",
    "only one row": "date,A,B\n",
    "covariance matrix": ",A,B\nA,0.04,0.01\nB,0.01,0.09\n",
    "no column of dates": "A,B\n0.01,0.02\n0.03,-0.01\n",
    "across the top": "asset,2020-01-31,2020-02-29\nA,0.01,0.02\n",
    "no row of column names": "2020-01-31,0.01\n2020-02-29,-0.01\n",
    "day first or month first.*dayfirst=": "date,A\n01/02/2020,0.01\n01/03/2020,-0.02\n",
    "2020-02-28 is in both rows 3 and 4": table(*LOSS_AND_GAIN) + "\n2020-02-28,0.01,0.01",
    "'2020-02-30' in row 4 is not a date": table(*LOSS_AND_GAIN) + "\n2020-02-30,0.01,0.01",
    "'soon' in row 4 is not a date": table(*LOSS_AND_GAIN) + "\nsoon,0.01,0.01",
    "row 4 has values but no date": table(*LOSS_AND_GAIN) + "\n,0.01,0.01",
    "'A' is used twice": table(*LOSS_AND_GAIN, header="date,A,A"),
    "'oops' in row 4, column 'B', is not a number": table(*LOSS_AND_GAIN, "0.01,oops"),
    "row 4, column 'A', is not a finite": table(*LOSS_AND_GAIN, "inf,0.01"),
    "row 4 has 2 cells": table(*LOSS_AND_GAIN, "0.01"),
    "column 4, which has no name": table(*LOSS_AND_GAIN, "0,01,0.02"),
    "% sign": table("1%,2%", "-1%,3%", "0.02,1%"),
    "decimals or thousands.*decimal=": table("1,234;2,345", "1,240;2,350", header="date;A;B", separator=";"),
    "prices or returns.*kind=": table("1.01,0.99", "0.98,1.02", "1.03,1.01"),
    "fractions or percent.*unit=": table("0.2,-0.25", "-0.15,0.3", "0.22,0.18"),
    "not a positive price": table("100,50", "101,51", "0,52", "103,51"),
    "'A' looks like prices.*columns=": table("100,0.01", "101,-0.02", "103,0.03"),
    "over 100%": table(*LOSS_AND_GAIN, "-1.5,0.01"),
    "field= can be 'x', 'y'": table("A,1.5,2.5", "B,1.5,2.5", header="date,symbol,x,y"),
    "'A' has the date 2020-01-28 twice": table("A,1.5", header="date,symbol,close") + "\n2020-01-28,A,1.6",
    "field= can be 'Kurs', 'Volume'": table("10,5000", "11,5100", header="date,Kurs,Volume"),
    "month in 'maj 31, 2020' is in a language other": "date;A\napr 30, 2020;9,5\nmaj 31, 2020;9,6\njun 30, 2020;9,7",
    "month in '31 sty 2020' is in a language other": "date,A\n31 sty 2020,9.5\n28 lut 2020,9.6",
    "prices on two dates": table("100", header="date,close"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_faulty_files(cause, write):
    with pytest.raises(InputError, match=cause) as caught:
        read_returns(write(REFUSED[cause]))
    with spelling_options(lambda _, name, value: f"--{name}"), pytest.raises(InputError) as respelt:
        read_returns(write(REFUSED[cause]))
    assert ("=" in str(caught.value)) == (f"--{caught.value.option}" in str(respelt.value))
    assert "=" not in str(respelt.value)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kind": "prices"}, "kind= must be"),
        ({"kind": "simple"}, "looks like prices"),
        ({"unit": "percent"}, "looks like prices"),
        ({"columns": ["ZZZ"]}, "no asset 'ZZZ'"),
        ({"decimal": ","}, "does not fit decimal="),
        ({"encoding": "morse"}, "not a known encoding"),
        ({"header_row": 99}, "header_row="),
    ],
)
def test_options_that_do_not_fit(options, cause, prices, write):
    with pytest.raises(InputError, match=cause):
        read_returns(write(prices.to_csv()), **options)


def test_unreadable_files(returns, write, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(MAX_BYTES + 1)
    causes = {
        tmp_path / "huge.csv": "over the limit",
        tmp_path / "absent.csv": "no such file",
        write(returns.to_csv(), encoding="utf-16"): "encoding=",
        write("text", "fake.xlsx"): "not a readable workbook",
        write("\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + 600 * "\0", "old.xls", "latin-1"): "save it again as .xlsx or CSV",
        write("text", "fake.parquet"): "not a readable Parquet",
    }
    for path, cause in causes.items():
        with pytest.raises(InputError, match=f"{path.name}: .*{cause}"):
            read_returns(path)


def test_files_that_cannot_be_joined(returns, write):
    first, other = write(returns[["AAA"]].to_csv(), "first.csv"), returns[["BBB"]]
    causes = {
        "have an asset 'AAA'": returns,
        "periods a year": other.set_axis(pd.date_range("2020-01-03", periods=30, freq="W")),
        "different dates": other.set_axis(pd.date_range("2020-01-01", periods=30, freq="MS")),
    }
    for cause, frame in causes.items():
        with pytest.raises(InputError, match=cause):
            read_returns([first, write(frame.to_csv())])


SPLINTERS = [b",", b";", b"\t", b"\n", b"\r", b'"', b"%", b"-", b".", b" ", b"\0", b"\xff", b"e999", b"date"]
SPLINTERS += [b"Close", b"symbol", b"9" * 30, b"2020", b"13/01/2020", b"True", b" 25:61", "５".encode()]


def damaged(content, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 0, 1, 5, 40, len(content)])
        content = content[:start] + rng.choice([b"", *SPLINTERS]) + content[end:]
    return content


def test_damaged_files_give_a_frame_or_one_line(returns, prices, tmp_path):
    returns[:6].to_excel(tmp_path / "book.xlsx")
    samples = [
        (".csv", returns[:6].to_csv().encode()),
        (".csv", prices[:6].round(2).to_csv(sep=";", decimal=",", date_format="%d.%m.%Y").encode()),
        (".csv", prices[:3].round(2).rename_axis(columns="symbol").stack().rename("close").to_csv().encode()),
        (".csv", pd.concat({"Close": prices[:3], "Low": prices[:3]}, axis=1).round(2).to_csv().encode()),
        (".csv", b"Title\n\n" + (100 * returns[:6]).round(2).to_csv(date_format="%Y%m").encode()),
        (".xlsx", (tmp_path / "book.xlsx").read_bytes()),
        (".parquet", returns[:6].to_parquet()),
    ]
    rng = random.Random(0)
    for _ in range(250):
        suffix, content = rng.choice(samples)
        path = tmp_path / f"damaged{suffix}"
        path.write_bytes(damaged(content, rng))
        try:
            frame = read_returns(path)
        except InputError as error:
            assert "\n" not in str(error)
        else:
            assert frame.index.is_monotonic_increasing and frame.index.is_unique and frame.columns.is_unique
            assert not np.isinf(frame.to_numpy()).any()
            assert frame.min().min() >= -1
