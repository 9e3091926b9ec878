"""The same readings in users' formats give the same dataset, or an error with the cause."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest

from ivts_gpu.preparation.pipeline import prepare

TIMES = pd.date_range("2024-01-10", periods=24, freq="6h")
TEMPS = np.round(np.random.default_rng(0).uniform(-1500, 2500, len(TIMES)), 2)
DAYS = np.stack([TEMPS.reshape(6, 4).min(axis=1), TEMPS.reshape(6, 4).max(axis=1)], -1)
FRAME = pd.DataFrame({"date": TIMES, "temp": TEMPS})


def format_table(header="date,temp", sep=",", time="%Y-%m-%d %H:%M:%S", number="{:.2f}".format):
    format_time = time if callable(time) else lambda t: t.strftime(time)
    rows = [f"{format_time(t)}{sep}{number(v)}" for t, v in zip(TIMES, TEMPS, strict=True)]
    return "\n".join([header, *rows]) + "\n"


def format_german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


CLEAN = format_table()
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)
FORMATS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "utf-16": format_table("date\ttemp", "\t").encode("utf-16"),
    "cp1251": format_table("дата;temp", ";").encode("cp1251"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": f'Daily "temp, at the airport\n\nVariable,temp,\n{format_table("date,x,temp", ",,")}',
    "comments": f"# temp by date\n#\n{HEADER}# a, b, c\n{BODY}# end, 2024\n",
    "commented header": f"# temp = air, in C\n# {CLEAN}",
    "sep line": f"sep=;\n{format_table('date;temp', ';')}",
    "units row": f"{HEADER}UTC,°C\n{BODY}",
    "three-row header": f"Price,temp\nTicker,AAPL\nDate,\n{BODY}",
    "totals": f"{CLEAN}Total,1234.5\n\nSource: the station\n",
    "empty rows": HEADER + "\n,\n  \n".join(ROWS),
    "concatenated": HEADER + "".join(ROWS[:15]) + HEADER + "".join(ROWS[9:]),
    "newest first": HEADER + "".join(reversed(ROWS)),
    "trailing separator": HEADER + BODY.replace("\n", ",\n"),
    "short rows": format_table("date,temp,remark"),
    "name case": format_table(" DATE , Temp "),
    "bracketed names": format_table("<DATE>,<TEMP>"),
    "unnamed date": format_table(",temp"),
    "pipes": format_table("date|temp", "|"),
    "aligned": format_table("  date   temp", "    ", "  %Y-%m-%dT%H:%M"),
    "quoted after spaces": format_table('"date", "temp"', ", ", number='"{:,.2f}"'.format),
    "decimal comma": format_table("date;temp", ";", number=lambda v: f"{v:.2f}".replace(".", ",")),
    "quoted decimal comma": format_table(number=lambda v: f'"{format_german(v)}"'),
    "euros": format_table("date;temp", ";", number=lambda v: f"{format_german(v)}\xa0€"),
    "thousands spaces": format_table(
        "date;temp", ";", number=lambda v: format_german(v).replace(".", "\u202f")
    ),
    "swiss": format_table(number=lambda v: f"{v:,.2f}".replace(",", "'")),
    "dollars": format_table(number=lambda v: f'"{"-" * int(v < 0)}${abs(v):,.2f}"'),
    "accounting": format_table(number=lambda v: f"(${-v:.2f})" if v < 0 else f"${v:.2f}"),
    "minus sign": CLEAN.replace(",-", ",−"),
    "degrees": format_table(number="{:.2f} °C".format),
    "percent": format_table(number="{:+.2f}%".format),
    "exponent": format_table(number="{:.6E}".format),
    "day first": format_table(time="%d.%m.%Y %H:%M"),
    "month first": format_table(time="%m/%d/%Y %I:%M:%S %p"),
    "unpadded": format_table(time=lambda t: f"{t.month}/{t.day}/{t.year % 100} {t.hour}:00"),
    "two-digit year last": format_table(time="%d/%m/%y %H:%M"),
    "two-digit year first": format_table(time="%y/%m/%d %H:%M"),
    "month name": format_table(time="%d-%b-%y %H:%M"),
    "long date": format_table(time='"%A, %B %dth, %Y at %H:%M"'),
    "french month": format_table(time="%d janv. %Y %H:%M"),
    "spanish month": format_table(time="%d de enero de %Y %H:%M"),
    "midnight dates and time": format_table("Date,Time,temp", time="%Y-%m-%d 00:00:00,%H:%M"),
    "chinese date": format_table(time="%Y年%m月%d日 %H:%M"),
    "utc": format_table(time="%Y-%m-%dT%H:%M:%S.000Z"),
    "offsets": format_table(time=lambda t: f"{t}-0{4 + t.day % 2}:00"),
    "midnight left out": format_table(time=lambda t: str(t).removesuffix(" 00:00:00")),
    "compact": format_table(time="%Y%m%d%H"),
    "compact with colon": format_table(time="%Y%m%d:%H%M"),
    "compact iso": format_table(time="%Y%m%dT%H%M"),
    "unix": format_table("timestamp,temp", time=lambda t: int(t.timestamp())),
    "unix ms": format_table("open_time,temp", time=lambda t: int(t.timestamp() * 1000)),
    "serial": format_table(time=lambda t: t.to_julian_date() - 2415018.5),
    "date and time": format_table("Date,Time,temp", time="%d/%m/%Y,%H:%M"),
    "date and packed time": format_table("<DATE>,<TIME>,temp", time="%Y%m%d,%H%M%S"),
    "date and hour": format_table("date,hour,temp", time="%Y-%m-%d,%H"),
    "calendar columns": format_table("HR,DY,MO,YEAR,temp", time="%H,%d,%m,%Y"),
    "calendar columns and time": format_table("year,month,day,time,temp", time="%Y,%m,%d,%H:%M"),
    "date, year and month": format_table("date,year,month,temp", time="%Y-%m-%d %H:%M,%Y,%m"),
    "day of the year": format_table("YEAR,DOY,HR,temp", time="%Y,%j,%H"),
    "unit": format_table("date;temp", ";", number=lambda v: f"{format_german(v)} mmHg"),
    "reais": format_table("date;temp", ";", number=lambda v: f"R$ {format_german(v)}"),
    "irradiance": format_table("date;temp", ";", number=lambda v: f"{format_german(v)} W/m2"),
    "text named like a date": format_table("date,updated,temp", ",yes,"),
    "attached unit": format_table(number="{:.2f}hPa".format),
    "unit with a power": format_table(number="{:.2f} µg/m³".format),
    "flags": format_table(number=lambda v: f"{v:.2f}{'*' * int(v < 0)}"),
    "footnote with commas": f"{CLEAN}Source: a, b, c",
    "polish month": format_table(time="%d stycznia %Y %H:%M"),
    "turkish month": format_table(time="%d Oca %Y %H:%M"),
    "russian month": format_table(time='"%d января %Y \u0433., %H:%M"'),
    "greek month": format_table(time="%d \u0399\u03b1\u03bd %Y %H:%M"),
    "swedish weekday": format_table(time="mån %d januari %Y kl. %H:%M"),
    "korean date": format_table(time="%Y년 %m월 %d일 %H:%M"),
    "compact day first": format_table("date,hour,temp", time="%d%m%Y,%H"),
    "compact month first": format_table(time="%m%d%Y%H%M"),
    "compact two-digit year": format_table("date,hour,temp", time="%y%m%d,%H"),
    "compact day first with clock": format_table(time="%d%m%Y %H:%M"),
    "hour ranges": format_table(time=lambda t: f"{t:%Y-%m-%d %H:%M}-{t.hour + 6:02}:00"),
    "day fractions": format_table("date,time,temp", time=lambda t: f"{t.date()},{t.hour / 24}"),
    "unix unit changes": format_table(
        "timestamp,temp", time=lambda t: int(t.timestamp()) * 1000 ** (t.day % 4)
    ),
    "day and time": format_table("day,at,temp", time="%Y-%m-%d,%Y-%m-%d %H:%M"),
    "start and end": format_table("start,end,temp", time=lambda t: f"{t},{t + pd.Timedelta('6h')}"),
    "ctime": format_table("when,temp", time="%a %b %d %H:%M:%S UTC %Y"),
    "javascript": format_table(time="%a %b %d %Y %H:%M:%S GMT+0100 (Central European Time)"),
    "rfc 2822": format_table(time='"%a, %d %b %Y %H:%M:%S +0100"'),
    "web server log": format_table(time="%d/%b/%Y:%H:%M:%S +0100"),
    "zone in brackets": format_table(time="%Y-%m-%dT%H:%M+01:00[Europe/Rome]"),
    "clock first": format_table("when,temp", time="%H:%M %d/%m/%Y"),
    "clock with points": format_table("aika,temp", time="%d.%m.%Y %H.%M.%S"),
    "clock with h": format_table("quand,temp", time="%d/%m/%Y %Hh%M"),
    "whole hours": format_table(time="%m/%d/%Y %I %p"),
    "time ranges": format_table(time="%d.%m.%Y %H:%M - %d.%m.%Y 23:59"),
    "month name column": format_table("year,month,day,hour,temp", time="%Y,%b,%d,%H"),
    "unix under any name": format_table("t,temp", time=lambda t: int(t.timestamp())),
    "bracketed flags": format_table(number=lambda v: f"{v:.2f}{' (e)' * int(v < 0)}"),
    "name with a line end": format_table('date,"wind\nspeed",temp', ",3,"),
    "spaces and tabs": format_table("date  temp", "\t", "%Y-%m-%dT%H:%M"),
    "subtotal": HEADER + "".join(ROWS[:8]) + "Total,12.5\n" + "".join(ROWS[8:]),
    "concatenated with units": f"{HEADER}UTC,°C\n".join(["", "".join(ROWS[:9]), "".join(ROWS[9:])]),
    "export date first": format_table("exported,date,temp", time="2024-03-01,%Y-%m-%d %H:%M"),
}


def prepare_content(tmp_path, content, **options):
    path = tmp_path / "station.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return prepare(path, **({"values": "temp", "period": "1D", "window": 6} | options))


def assert_clean(data):
    np.testing.assert_array_equal(data.x, DAYS[None, None])
    assert data.start.astype(str).tolist() == ["2024-01-10"]


@pytest.mark.parametrize("name", FORMATS)
def test_prepare_gives_the_same_result_for_each_format(name, tmp_path):
    assert_clean(prepare_content(tmp_path, FORMATS[name])[0])
    hours = prepare_content(tmp_path, FORMATS[name], period="6h", window=24)[0]
    np.testing.assert_array_equal(hours.x[0, 0, :, 0], TEMPS)


@pytest.mark.parametrize("name", FORMATS)
def test_prepare_gives_the_same_result_in_batches(name, tmp_path, small_batches):
    assert_clean(prepare_content(tmp_path, FORMATS[name])[0])


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("kind", ["xlsx", "parquet"])
def test_prepare_reads_binary_formats(kind, zipped, tmp_path):
    path = tmp_path / f"saved.{kind}"
    if kind == "xlsx":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"about": ["temp is in the next sheet"]}).to_excel(book, sheet_name="a")
            FRAME.to_excel(book, sheet_name="b", startrow=3, startcol=1, index=False)
    else:
        FRAME.set_index("date").to_parquet(path)
    assert_clean(
        prepare_content(tmp_path, (gzip.compress if zipped else bytes)(path.read_bytes()))[0]
    )


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.astype(str),
        FRAME.astype(object),
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.sample(frac=1, random_state=0),
        FRAME.set_index("date").rename_axis(None).tz_localize("Asia/Tokyo"),
        pd.concat({"AAPL": FRAME.set_index("date")}, axis=1),
    ],
)
def test_prepare_reads_data_frames_without_modifying_them(frame):
    before = frame.copy()
    assert_clean(prepare(frame, values="temp", period="1D", window=6)[0])
    pd.testing.assert_frame_equal(frame, before)


AMBIGUOUS_DATES = "date,temp\n" + "".join(f"0{day}/02/2024,{day}\n" for day in range(1, 7))
ERRORS = {
    "day or month": (AMBIGUOUS_DATES, r"'date', row 2 .*01/02/2024.*`date_order='dmy'"),
    "no such day": (CLEAN.replace("01-11 06", "02-31 06"), r"'date', row 7: .*02-31.*`time"),
    "no such column": (format_table("date,tmp"), r"no column 'temp'.*\['date', 'tmp'\].*`values"),
    "two such columns": (format_table("date,temp,temp"), r"'temp#1', 'temp#2'"),
    "no number": (f"#\n{HEADER}\n2024-01-09,warm\n{BODY}", r"'temp', row 4: 'warm'.*`missing"),
    "wrong mark": (f'{CLEAN}2024-01-16,"12,5"\n', r"row 26: '12,5' is not a number"),
    "thousands?": ("date;temp\n2024-01-01;1.234\n", r"'temp', row 2: '1.234'.*`decimal"),
    "comma thousands?": ('date,temp\n2024-01-01,"1,234"\n', r"row 2: '1,234'.*`decimal"),
    "unquoted thousands": (
        format_table(number="{:,.2f}".format),
        r"row \d+: its fields do not line up",
    ),
    "open quote": (
        format_table("date,temp,x").replace("\n2024-01-12", ',"a\n2024-01-12', 1),
        "row 9.*quote",
    ),
    "maybe a code": (
        "date,temp\n2024-01-01,3\n2024-01-02,-99\n",
        r"row 3.*`missing=-99` or `keep",
    ),
    "date given once": (re.sub(r".* (06|12|18):00:00", "", CLEAN), r"'date', row 3 .*not a valid"),
    "no dates": ("temp\n1\n2\n", r"`period` needs dates.*`time"),
    "two stations": (
        format_table("date,site,temp", ",a,") + format_table("", ",b,"),
        r"'site', row 27: .*`label`, `series",
    ),
    "two dates": (
        format_table("date,updated,temp", time=lambda t: f"{t},{t + pd.Timedelta(days=t.day)}"),
        "'date' and 'updated' hold different times.*`time`",
    ),
    "wider second header": (f"{CLEAN}date,temp,wind\n2024-01-16,1,2\n", "row 27: .*header"),
    "reordered second header": (
        f"{format_table('date,temp,wind')}date,wind,temp\n2024-01-16,1,2\n",
        "row 26: a second header",
    ),
    "second header of other names": (f"{CLEAN}day,rain\n2024-01-16,1\n", "row 26: a second header"),
    "second header of other units": (
        f"{HEADER}UTC,°C\n{BODY}{HEADER}UTC,°F\n2024-01-16,1\n",
        "row 28: a second header",
    ),
    "second separator": (f"{CLEAN}2024-01-16;1\n", "row 26: its fields do not line up"),
    "second station": (
        CLEAN + "Station B\n" + format_table(number=lambda v: f"{v + 5:.2f}"),
        "row 28: the time of row 2 recurs with other values.*`pool=True`",
    ),
    "two key columns": (
        "".join(format_table("date,x,y,temp", f",{x},{y},") for x in "12" for y in "34"),
        "appears to be another series",
    ),
    "doubled tab": (format_table("date\t\ttemp\twind", "\t7\t"), "row 1: the header has empty"),
    "prefixes of a unit": ("date,temp\n2024-01-01,1 mW\n2024-01-02,2 MW\n", "W' is not a number"),
    "percent and fraction": ("date,temp\n2024-01-01,50%\n2024-01-02,0.4\n", "'50%' is not a"),
    "superscript": (f"{CLEAN}2024-01-16,1.5²\n", "row 26: '1.5²' is not a number"),
    "undecodable unit": (format_table(number="{:.2f}°C".format).encode("cp1252"), "`encoding="),
    "undecodable month": ("jour,temp\n2 févr. 2024,1\n".encode("cp1252"), "'jour'.*`encoding="),
    "rounded unix times": ("timestamp,temp\n1.70407E+12,1\n", "row 2.*spreadsheet has rounded"),
    "unknown zones": (
        "date,temp\n2024-04-07 02:30 NZDT,1\n2024-04-07 02:30 NZST,2\n",
        "row 2.*zone name; set `timezone`",
    ),
    "no year": ("date,temp\n15 Jan,1\n", "not a valid time.*`time='none'`"),
    "tar": (b"a.csv".ljust(257, b"\0") + b"ustar\0" + CLEAN.encode(), "is a tar archive"),
    "two units": (
        format_table(number=lambda v: f"{v:.2f} °{'CF'[int(v < -1000)]}"),
        "°F' is not a number in the column's format and unit",
    ),
    "multiplier": (format_table(number=lambda v: f"{v:.2f}{'K' * int(v > 0)}"), "K' is not a"),
    "typing error": (f"{CLEAN}2024-01-16,1O\n", "row 26: '1O' is not a number"),
    "thousands in a tsv": ("date\ttemp\n2024-01-01\t998\n2024-01-02\t1.002\n", "row 3.*`decimal"),
    "compact day or month": (AMBIGUOUS_DATES.replace("/", ""), "01022024.*`date_order"),
    "month of two languages": ("date,temp\n1 listopada 2024,1\n2 lis 2024,1\n", "not a valid"),
    "some offsets": (CLEAN.replace(" 06:00:00", " 06:00:00+01:00"), "row 2.*`timezone`"),
    "no header": (BODY, "no column 'temp'.*indices from 0"),
    "empty": ("", "is empty"),
    "header only": (HEADER, "no numbers"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:60], "corrupt"),
    "cut workbook": (b"PK\x03\x04abc", "corrupt"),
    "cut parquet": (FRAME.to_parquet()[:-20], "corrupt"),
    "noise": (np.random.default_rng(0).bytes(3000), "no column 'temp'"),
}


@pytest.mark.parametrize("in_batches", [False, True])
@pytest.mark.parametrize("name", ERRORS)
def test_prepare_error_names_file_location_and_keyword(name, in_batches, tmp_path, request):
    if in_batches:
        request.getfixturevalue("small_batches")
    content, message = ERRORS[name]
    with pytest.raises(ValueError, match=f"station.csv.*{message}"):
        prepare_content(tmp_path, content)


@pytest.mark.parametrize(("order", "start"), [("dmy", "2024-02-01"), ("mdy", "2024-01-02")])
def test_date_order_resolves_ambiguous_dates(order, start, tmp_path):
    data, _ = prepare_content(tmp_path, AMBIGUOUS_DATES, date_order=order, period=None)
    assert str(data.start[0]) == start


@pytest.mark.parametrize(
    ("row", "options", "value"),
    [
        ("1.234;", {"decimal": "."}, 1.234),
        ("1.234;", {"decimal": ","}, 1234),
        ("1.234;0,5", {}, 1234),
        ("1,234;0,5", {}, 1.234),
        ("1,234;0.5", {}, 1234),
        ("0,234;", {}, 0.234),
        ("1,23,456.5;", {}, 123456.5),
    ],
)
def test_decimal_separator_follows_the_option_or_another_column(row, options, value, tmp_path):
    data, _ = prepare_content(tmp_path, f"date;temp;rain\n31.01.2024;{row}\n", window=1, **options)
    assert data.x.ravel().tolist() == [value, value]


@pytest.mark.parametrize(
    ("cells", "options", "bounds"),
    [
        ("3 -9999 5", {}, [3, 5]),
        ("3 -9999.0 -999.9 9999.9 -32768 5", {}, [3, 5]),
        ("30000 -9999 50000", {}, [30000, 50000]),
        ("3 -9999 5", {"keep": -9999}, [-9999, 5]),
        ("1015 999.9 1020", {}, [999.9, 1020]),
        ("9950 9999 10020 -9950 -9999", {}, [-9999, 10020]),
        ("3 NA n/a -- inf #DIV/0! 5", {}, [3, 5]),
        ("3 M -88.0 5", {"missing": ["M", -88]}, [3, 5]),
    ],
)
def test_prepare_masks_sentinel_values(cells, options, bounds, tmp_path):
    rows = [f"2024-01-01 0{hour}:00,{cell}\n" for hour, cell in enumerate(cells.split())]
    data, summary = prepare_content(tmp_path, HEADER + "".join(rows), window=1, **options)
    assert data.x.ravel().tolist() == bounds
    assert ("'temp': -9999 is" in str(summary)) == ("-9999" in cells and -9999 not in bounds)


def test_prepare_rejects_undecodable_labels(tmp_path):
    content = format_table("date,city,temp", ",Минск,").encode("cp1251")
    with pytest.raises(ValueError, match=r"'city', row 2.*`encoding"):
        prepare_content(tmp_path, content, label="city")
    assert prepare_content(tmp_path, content, label="city", encoding="cp1251")[0].y.tolist() == [
        "Минск"
    ]


def test_prepare_requires_sheet_if_several_match(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        FRAME.assign(temp=0).to_excel(book, sheet_name="a")
        FRAME.to_excel(book, sheet_name="b")
    content = (tmp_path / "book.xlsx").read_bytes()
    with pytest.raises(ValueError, match="`sheet"):
        prepare_content(tmp_path, content)
    assert_clean(prepare_content(tmp_path, content, sheet="b")[0])


def test_prepare_rejects_partly_converted_dates():
    frame = pd.DataFrame({"date": [pd.Timestamp("2024-12-01"), "13/01/2024"], "temp": [1, 2]})
    with pytest.raises(ValueError, match=r"row 2.*swapped"):
        prepare(frame, values="temp", window=1)


def test_prepare_returns_or_raises_value_error_on_corrupt_text(tmp_path):
    rng, outcomes = np.random.default_rng(0), set()
    texts = [text for text in FORMATS.values() if isinstance(text, str)]
    for text in texts * 3:
        characters = list(text)
        for index in rng.integers(len(text), size=3):
            characters[index] = rng.choice([*'",;\n\0#-:. 9e', "", "99999999999999999999"])
        try:
            outcomes.add(prepare_content(tmp_path, "".join(characters), window=1)[0].x.ndim)
        except ValueError as error:
            outcomes.add("station.csv" in str(error) or str(error))
    assert outcomes == {4, True}
