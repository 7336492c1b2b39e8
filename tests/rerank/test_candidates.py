import zlib

import polars as pl
import pytest
import simulated

from recaudit import baselines, rerank

SPLIT = simulated.split(users=40)
TIED = pl.DataFrame(
    [(f"u{user}", str(item), float(item % 3)) for user in range(4) for item in range(1, 5 * user + 2)],
    ["user_id", "item_id", "score"],
    orient="row",
)


def unchanged(candidates, k=20):
    lists = rerank.exposure(candidates, SPLIT.catalog, k=k, strength=0).lists
    return lists.sort("user_id", "rank").select("user_id", "item_id").rows()


@pytest.mark.parametrize(
    "candidates",
    [
        TIED,
        TIED.sort("user_id", -pl.col("score"), maintain_order=True),
        TIED.sample(fraction=1, shuffle=True, seed=0),
        TIED.select("user_id", "item_id", rank=3 - pl.col("score")),
        TIED.with_columns(rank=None),
    ],
)
def test_ties_go_by_the_ids_checksums_whatever_the_order_of_the_rows(candidates):
    expected = sorted(TIED.rows(), key=lambda row: (row[0], -row[2], zlib.crc32(row[1].encode())))
    assert unchanged(candidates) == [row[:2] for row in expected]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_baselines_ranks_break_its_tied_scores(shuffle):
    own = baselines.fit("itemknn", SPLIT).recommend(SPLIT.user_ids, 150).sort("user_id", "rank")
    assert own.select("user_id", "score").is_duplicated().any()
    candidates = own.sample(fraction=1, shuffle=True, seed=0) if shuffle else own
    assert unchanged(candidates, 150) == own.select("user_id", "item_id").rows()
