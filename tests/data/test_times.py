from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from recaudit.data import FileFormat, read_interactions
from recaudit.errors import InputError

DAYS = ["2021-03-14", "2021-03-15", "2021-03-16"]
SECONDS = [datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp() for day in DAYS]
MINUTES = [95, 12, 40]


def log(**columns):
    return pl.DataFrame({"user": ["a"] * 3, "item": ["1", "2", "3"], **columns})


def times(frame, **form):
    return read_interactions(frame, FileFormat(**form))["timestamp"].to_list()


@pytest.mark.parametrize("header", ["played_on", "date", "Watched At"])
@pytest.mark.parametrize(
    "watched",
    [
        MINUTES,
        ["95,5", "12", "40"],
        [f"{n} min" for n in MINUTES],
        [n * 60_000 for n in MINUTES],
        [timedelta(minutes=n) for n in MINUTES],
        [None] * 3,
    ],
)
def test_the_column_with_dates_wins_over_a_duration_named_time(header, watched):
    assert times(log(time=watched, **{header: DAYS})) == SECONDS


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": MINUTES}, "'time' holds values such as '95'.*durations"),
        ({"time": MINUTES, "when": DAYS}, "'time' holds.*'when' holds dates"),
        ({"time": MINUTES, "begun": SECONDS}, "'time' holds.*'begun' holds dates"),
        ({"time": ["20:15", "08:00", "09:30"], "date": DAYS}, "'time' holds.*'date' holds dates"),
        ({"timestamp": MINUTES, "played_at": DAYS}, "'timestamp' holds.*'played_at' holds dates"),
    ],
)
def test_a_doubtful_time_is_refused_with_the_columns_named(columns, message):
    with pytest.raises(InputError, match=message):
        read_interactions(log(**columns))
    assert read_interactions(log(**columns), pairs_only=True).height == 3


def test_a_clear_header_or_the_users_word_makes_small_numbers_an_order():
    assert times(log(timestamp=[3, 1, 2])) == [3, 1, 2]
    assert times(log(timestamp=[3, 1, 2], time=MINUTES, release_date=DAYS)) == [3, 1, 2]
    assert times(log(timestamp=[1, 2, 3], date=DAYS)) == [1, 2, 3]
    assert times(log(time=[3, 1, 2], date=DAYS), columns={"timestamp": "time"}) == [3, 1, 2]


def test_a_spreadsheets_day_numbers_are_dates():
    assert times(log(time=MINUTES, played_on=[44269, 44270, 44271])) == SECONDS


def test_real_times_named_time_win_over_their_days():
    evenings = [second + 72_000 for second in SECONDS]
    assert times(log(time=evenings, date=DAYS)) == evenings


def test_init_names_the_column_with_dates_or_refuses(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "movies.csv").write_text("id,title\n1,Up\n2,Big\n3,Heat\n")
    log(time=MINUTES, when=DAYS).write_csv("plays.csv")
    refused = cli("init")
    assert (refused.code, "'time'" in refused.err, "'when'" in refused.err) == (2, True, True)
    log(time=MINUTES, played_on=DAYS).write_csv("plays.csv")
    assert cli("init").code == 0
    assert "timestamp: played_on" in (tmp_path / "study.toml").read_text()
