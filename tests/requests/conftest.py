import json
from pathlib import Path

import polars as pl
import pytest
import simulate

import recaudit

PRODUCTS = """\
sku,name,Brand,category,Price,description,url,in_stock
a1,Aria Kettle,Aria,kettles,"$1,299.00",Boils fast,/a1,true
a2,Aria Toaster,aria,toasters,$20.00,Browns well,/a2,true
b1,Bolt Kettle,Bolt,kettles,$40.00,Boils quietly,/b1,false
b2,Bolt Toaster,Bolt,toasters,Call us,Has four slots,/b2,true
c1,Crest Lamp,Crest,lamps,$10.50,Is bright,/c1,true
c2,Aria Lamp,Aria,lamps,$30.00,Is dim,/c2,true
"""


@pytest.fixture(autouse=True)
def _with_products(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("products.csv").write_text(PRODUCTS)


@pytest.fixture
def jsonl():
    def write(rows, name="log.jsonl"):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    return write


@pytest.fixture
def figures():
    """A system's values in a run's metrics.csv, by name."""

    def of(result, system=None):
        table = pl.read_csv(result.folder / "metrics.csv")
        return dict(table.filter(system=system or table["system"][0]).select("metric", "value").rows())

    return of


@pytest.fixture
def audit():
    """Scores a log of the simulated shop."""

    def run(log, out="out", catalog=None, **options):
        catalog = simulate.products() if catalog is None else catalog
        return recaudit.score(answers={"shop": log}, catalog=catalog, out=out, **options)

    return run
