import polars as pl
import pytest

from recaudit.data import display_titles, split_title


def shown(*rows):
    schema = {"title": pl.String, "year": pl.Int32, "creator": pl.String}
    return display_titles(pl.DataFrame(rows, schema, orient="row")).to_list()


@pytest.mark.parametrize(
    ("title", "year", "creator", "expected"),
    [
        ("Matrix, The (1999)", 1999, None, "The Matrix (1999)"),
        ("Matrix, The", 1999, None, "The Matrix (1999)"),
        ("Avventura, L' (Adventure, The) (1960)", 1960, None, "L'Avventura (1960)"),
        ("Seven (a.k.a. Se7en) (1995)", 1995, None, "Seven (1995)"),
        ("Chronicles of Narnia, The: Prince Caspian", None, None, "The Chronicles of Narnia: Prince Caspian"),
        ("(500) Days of Summer (2009)", 2009, None, "(500) Days of Summer (2009)"),
        ("Birdman: Or (The Virtue) (2014)", 2014, None, "Birdman: Or (The Virtue) (2014)"),
        ("Die, Mommie, Die (2003)", 2003, None, "Die, Mommie, Die (2003)"),
        ("Blade Runner 2049", 2017, None, "Blade Runner 2049 (2017)"),
        ("Crocodile (Orchestra Mix)", None, "Underworld", "Crocodile (Orchestra Mix) by Underworld"),
        ("Ooh, La", 2004, "Somebody", "Ooh, La by Somebody"),
        (None, None, None, None),
    ],
)
def test_titles_are_shown_as_people_write_them(title, year, creator, expected):
    assert shown((title, year, creator)) == [expected]


def test_an_alternative_title_stays_when_it_alone_tells_two_items_apart():
    rows = [("Hero (Ying xiong) (2002)", 2002, None), ("Hero (2002)", 2002, None)]
    assert shown(*rows) == ["Hero (Ying xiong) (2002)", "Hero (2002)"]


def test_a_title_splits_into_name_alternatives_and_year():
    title = "Postman, The (Postino, Il) (a.k.a. The Mailman) (1994)"
    assert split_title(title) == ("The Postman", ("Il Postino", "The Mailman"), 1994)
    assert split_title("1984") == ("1984", (), None)
