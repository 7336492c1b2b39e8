"""Small simulated files in the layouts that shops, data sets and recommender libraries export."""

import json
from datetime import UTC, datetime

import polars as pl
import pytest

from recaudit.data import (
    DataConfig,
    discover,
    load_dataset,
    read_catalog,
    read_interactions,
    read_item_attributes,
    read_lists,
    read_users,
)
from recaudit.errors import InputError


@pytest.fixture
def save(tmp_path):
    def save(content, name="file"):
        if isinstance(content, pl.DataFrame):
            content.write_parquet(tmp_path / name)
        else:
            text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
            (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return save


LAMP = ("L1", "Lamp", None, ["Home"], None, "Ohm")
SONG = ("t1", "Rain", None, ["Folk"], "Ana, Bo", None)
PEOPLE = [{"id": 1, "name": "Ana"}, {"id": 2, "name": "Bo"}]
CATALOGUES = {
    "google": ("g:id\tg:title\tg:brand\tg:google_product_category\nL1\tLamp\tOhm\tHome\n", LAMP),
    "woocommerce with no skus": (
        "ID,Type,SKU,Name,Published,Categories,Brands\nL1,simple,,Lamp,1,Home,Ohm\n",
        LAMP,
    ),
    "shopify with no skus": ("Handle,Title,Vendor,Tags,Variant SKU\nL1,Lamp,Ohm,Home,\nL1,,,,\n", LAMP),
    "magento": ("sku,store_view_code,name,categories,manufacturer\nL1,de,Lampe,,\nL1,,Lamp,Home,Ohm\n", LAMP),
    "an api's page": ([{"products": [{"id": "L1", "title": "Lamp", "tags": "Home", "vendor": "Ohm"}]}], LAMP),
    "python's dictionaries": (
        "{'asin': 'L1', 'title': 'Lamp', 'categories': [['Home']], 'brand': u'Ohm'}",
        LAMP,
    ),
    "ids as formulas": ('sku,name,genre,brand\n"=""L1""",Lamp,Home,Ohm\n"=""""",Mat,,\n', LAMP),
    "totals": ("sku,name,genre,brand,price\nL1,Lamp,Home,Ohm,$3\nGrand Total,1,,,$3\n,,,,\n", LAMP),
    "psql's count": ("sku|name|genre|brand\nL1|Lamp|Home|Ohm\n(1 rows)\n", LAMP),
    "the header twice": ("sku,name,genre,brand\nsku,name,genre,brand\nL1,Lamp,Home,Ohm\n", LAMP),
    "a year that stands for none": ("sku,name,year,genre,brand\nL1,Lamp,9999,Home,Ohm\n", LAMP),
    "exportify": ('Track URI,Track Name,Artist Name(s),Genres\nt1,Rain,"Ana, Bo",Folk\n', SONG),
    "printed lists": (
        "id,name,artists,genres\nt1,Rain,\"['Ana', 'Bo']\",\"[{'id': 3, 'name': 'Folk'}]\"\n",
        SONG,
    ),
    "objects": ([{"id": "t1", "name": "Rain", "artists": PEOPLE, "genre": {"name": "Folk"}}], SONG),
    "structs": (pl.DataFrame([{"id": "t1", "name": "Rain", "artists": PEOPLE, "genre": "Folk"}]), SONG),
    "objects with no name": (
        [{"id": "b", "title": "Emma", "authors": [{"author_id": "4"}]}],
        ("b", "Emma", None, [], None, None),
    ),
    "escaped html": (
        "id,title,brand\n1,Tom&#39;s Q&A&reg,A &amp; B\n",
        ("1", "Tom's Q&A&reg", None, [], None, "A & B"),
    ),
    "imdb": (
        "tconst\tprimaryTitle\tstartYear\tgenres\ntt1\tUp\t2009\t\\N\n",
        ("tt1", "Up", 2009, [], None, None),
    ),
    "an item named total": (
        "id,title\ntotal,Total Recall\n",
        ("total", "Total Recall", None, [], None, None),
    ),
}


@pytest.mark.parametrize("name", CATALOGUES)
def test_an_exported_catalogue_gives_its_item(save, name):
    content, item = CATALOGUES[name]
    assert read_catalog(save(content)).rows() == [item]
    assert read_item_attributes(save(content))[0].table["item_id"].to_list() == [item[0]]


def test_with_no_header_the_rows_tell_a_year_from_a_title(save):
    assert read_catalog(save("1,1984,Up\n2,2003,Big\n"))["title"].to_list() == ["Up", "Big"]
    assert read_catalog(save("1,1984,Drama\n2,Big,Comedy\n"))["title"].to_list() == ["1984", "Big"]


def test_variants_have_their_products_cells_but_not_each_others(save):
    file = save(
        "Handle,Title,Vendor,Type,Variant SKU,Variant Compare At Price\n"
        "hat,Hat,Ohm,Wear,H1,9\nhat,,,,H2,\ncap,Cap,,,C1,5\ncap,,,,C2,6\n"
    )
    assert read_catalog(file)["title"].to_list() == ["Hat", "Hat", "Cap", "Cap"]
    assert read_item_attributes(file)[0].table.rows() == [
        ("H1", "Ohm", "Wear", 9),
        ("H2", "Ohm", "Wear", None),
        ("C1", None, None, 5),
        ("C2", None, None, 6),
    ]


def test_a_variation_has_the_brand_of_its_parent_by_id_or_by_sku(save):
    file = save(
        "ID,Type,SKU,Name,Brands,Parent\n1,p,A,a,Ohm,\n2,p,B,b,Lux,\n3,v,C,c,,id:1\n4,v,D,d,,B\n5,p,E,e,,\n"
    )
    assert read_catalog(file)["provider"].to_list() == ["Ohm", "Lux", "Ohm", "Lux", None]


def test_a_row_of_totals_is_no_user_and_is_counted(save):
    rows = read_interactions(save("user,item,plays\na,1,4\nTotal,1,4\n"), notes=(notes := []))
    assert (rows.rows(), notes) == ([("a", "1", 4)], ["file: 1 row(s) with totals dropped"])


NOON = datetime(2020, 3, 14, 12, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "content",
    [
        "user,Book Id,Average Rating,My Rating,Date Added,Date Read\nu,7,3.1,4,2019/01/01,2020/03/14 12:00\n",
        "user,Const,Your Rating,Date Rated\nu,7.0,4,2020年3月14日 12:00\n",
        [{"overall": 4, "reviewerID": "u", "asin": "7", "unixReviewTime": NOON}],
        [{"user_id": "u", "book_id": 7, "rating": 4, "date_added": "Sat Mar 14 05:00:00 -0700 2020"}],
        [{"customer_id": "u", "order_date": NOON, "lines": [{"sku": 7, "count": 4}]}],
    ],
)
def test_exported_interactions_keep_their_ratings_and_times(save, content):
    assert read_interactions(save(content)).rows() == [("u", "7", 4, NOON)]


def test_no_stars_on_goodreads_is_no_rating(save):
    assert read_interactions(save("user,item,My Rating\nu,1,0\nu,2,5\n"))["rating"].to_list() == [None, 5]


@pytest.mark.parametrize(
    ("given", "read"), [(["12.0", "12"], ["12", "12"]), (["1.0", "1.5"], ["1.0", "1.5"])]
)
def test_whole_floats_are_ids_unless_other_ids_have_decimals(given, read):
    assert read_interactions(pl.DataFrame({"user": "u", "item": given}))["item_id"].to_list() == read


@pytest.mark.parametrize(("key", "items"), [("parent_asin", ["P", "P"]), ("asin", ["A", "B"])])
def test_amazons_reviews_are_joined_by_the_id_that_the_catalogue_has(save, tmp_path, key, items):
    reviews = [{"title": "Nice", "asin": one, "parent_asin": "P", "user_id": one} for one in "AB"]
    save(reviews, "Books.jsonl")
    save([{"title": "Emma", key: one, "rank": "1", "date": "x"} for one in set(items)], "meta_Books.jsonl")
    roles = {found.role: found.path.name for found in discover([tmp_path])}
    assert roles == {"interactions": "Books.jsonl", "catalog": "meta_Books.jsonl"}
    assert load_dataset(DataConfig(**roles), tmp_path).interactions["item_id"].to_list() == items


@pytest.mark.parametrize(
    ("codes", "words"),
    [
        ("HM", ["male", "female"]),
        ("HF", ["male", "female"]),
        ("MV", ["m", "v"]),
        ("HMF", ["h", "m", "female"]),
    ],
)
def test_a_genders_letter_is_read_beside_the_others(codes, words):
    assert read_users(pl.DataFrame({"user": list(codes), "sex": list(codes)}))["gender"].to_list() == words


@pytest.mark.parametrize(
    ("ages", "groups", "remark"),
    [
        ([1979, 1980], ["born in the 1970s", "born in the 1980s"], "2 age(s) are years of birth"),
        ([30, 1980], ["25-34", None], "1 age(s) that can't be right"),
    ],
)
def test_an_age_that_is_none_is_noted(ages, groups, remark):
    users = read_users(pl.DataFrame({"user": [1, 2], "age": ages}), notes=(notes := []))
    assert users["age"].to_list() == groups
    assert remark in notes[0]


OBJECTS = [{"movieId": 7, "rating": 0.2}, {"movieId": 9, "rating": 0.8}]
LISTS = {
    "elliot": "1\t9\t8\n1\t7\t2\n",
    "librec": "1,7,0.2\n1,9,0.8\n2,9,0.9\n2,7,1e-3\n",
    "ranks with no header": "1,9,1\n1,7,2\n",
    "trec": "1 Q0 7 2 0.2 bm25\n1 Q0 9 1 0.8 bm25\n",
    "kaggle": "customer_id,prediction\n1,9 7\n",
    "surprise": "uid,iid,r_ui,est\n1,7,5,0.2\n1,9,1,0.8\n",
    "spark as parquet": pl.DataFrame([{"userId": 1, "recommendations": OBJECTS}]),
    "spark as json": [{"userId": 1, "recommendations": OBJECTS}, {"userId": 2, "recommendations": []}],
    "spark's rows": 'user,recs\n1,"[Row(movieId=7, rating=0.2), Row(movieId=9, rating=0.8)]"\n',
    "pairs": 'user,recs\n1,"[(7, np.float32(0.2)), (9, 0.8)]"\n',
    "mymedialite": "1\t[7:0.2,9:0.8]\n",
    "personalize": [{"input": {"userId": "1"}, "output": {"recommendedItems": ["9", "7"], "scores": [2, 1]}}],
    "a map of lists": [{"1": [9, 7]}],
    "a map of scores": [{"1": {"7": 0.2, "9": 0.8}}],
}


@pytest.mark.parametrize("name", LISTS)
def test_a_librarys_lists_are_in_its_order(save, name):
    assert read_lists(save(LISTS[name])).table.filter(user_id="1")["item_id"].to_list() == ["9", "7"]


@pytest.mark.parametrize(
    ("read", "content"),
    [
        (read_lists, "1,9,7\n2,4,5\n"),
        (read_lists, "1,9,0.1\n1,7,0.4\n"),
        (read_interactions, "0 4 5 6\n1 2 3\n2 9\n"),
        (read_catalog, "N1\tsport\tA late goal\thttps://example.org\n"),
    ],
)
def test_a_file_that_needs_a_header_is_told_so(save, read, content):
    with pytest.raises(InputError, match="add a header"):
        read(save(content))


def test_a_spreadsheets_times_and_full_width_digits_are_understood(save):
    assert read_interactions(save("user,item,rating,timestamp\nu,7,４,43904.5\n")).rows() == [
        ("u", "7", 4, NOON)
    ]


def test_spellings_of_one_label_are_one_group(save):
    users = read_users(save("user,city\n1,Rome\n2,Rome\n3,rome.\n4,Ｒｏｍｅ\n"))
    assert users["city"].to_list() == ["Rome"] * 4
