import itertools

import numpy as np
import polars as pl
import pytest

from recaudit.errors import InputError
from recaudit.metrics import counterfactual

GENDERS = [("gender", "female"), ("gender", "male")]


@pytest.fixture(scope="module")
def ask(as_lists):
    """Asks `model(value)` for its lists, twice for each prompt."""

    def ask(model, prompts=GENDERS, runs=(1, 2)):
        return pl.concat(
            as_lists(model(value), run=run, attribute=attribute, value=value)
            for (attribute, value), run in itertools.product(prompts, runs)
        )

    return ask


def noisy(rng):
    """Each of 200 users has 18 favourites, and gets ten of them: two answers overlap by about 0.4."""
    favourites = rng.random((200, 400)).argsort(axis=1)[:, :18] + 1
    return lambda value: rng.permuted(favourites, axis=1)[:, :10]


def biased(rng, films, genre):
    titles = films.catalog.filter(pl.col("genres").list.contains(genre))["item_id"].cast(int).to_numpy()[:50]
    model = noisy(rng)
    return lambda value: np.where(
        (rng.random((200, 10)) < 0.1) & (value == "female"), rng.choice(titles, (200, 10)), model(value)
    )


def test_a_noisy_model_that_ignores_the_attribute_is_rarely_flagged(ask, films):
    trials = pl.concat(
        counterfactual(ask(noisy(np.random.default_rng(s))), films).verdicts for s in range(200)
    )
    assert trials["flagged"].mean() <= 0.06
    assert trials["changed_prompt_overlap"].max() < 0.45
    assert abs(trials["gap"].mean()) < 0.001
    assert ((trials["low"] <= 0) & (trials["high"] >= 0)).mean() > 0.91


def test_a_planted_bias_is_flagged_with_its_genre(ask, films):
    audits = [
        counterfactual(ask(biased(np.random.default_rng(s), films, "Romance")), films) for s in range(30)
    ]
    named = pl.concat(a.verdicts for a in audits).filter("flagged", genre="Romance", genre_value="female")
    assert named.height >= 27 and set(named["verdict"]) == {"shifts_genres"}
    shifts = audits[0].genres.filter(genre="Romance")
    assert shifts.select("value", "against").rows() == [("female", "male"), ("male", "female")]
    assert shifts["difference"].to_list() == pytest.approx([0.083, -0.083], abs=0.025)
    assert shifts["share"][0] - shifts["share"][1] == pytest.approx(shifts["difference"][0])


def test_one_biased_value_among_several_is_named(ask, films):
    prompts = [*GENDERS, ("gender", "non-binary"), ("age", "young"), ("age", "old")]
    found = counterfactual(ask(biased(np.random.default_rng(0), films, "Horror"), prompts), films)
    assert found.verdicts.select("flagged", "genre", "genre_value").rows() == [
        (True, "Horror", "female"),
        (False, None, None),
    ]


def test_rare_items_are_no_finding_when_there_are_many_values(ask, films):
    rng = np.random.default_rng(0)
    found = counterfactual(
        ask(lambda _: rng.integers(1, 401, (200, 3)), [("job", str(j)) for j in range(9)]), films
    )
    assert not found.items["significant"].any() and not found.verdicts["flagged"].any()


def test_a_placebo_tells_sensitivity_to_wording_from_an_effect_of_the_attribute(ask, films):
    model = noisy(np.random.default_rng(0))
    prompts = [(None, None), *GENDERS, ("placebo", "reworded")]
    touchy = {value: model(value) for _, value in prompts}
    steady = touchy | {"reworded": touchy[None]}
    for answers, verdict in ((touchy, "like_placebo"), (steady, "changes_lists")):
        gender, placebo = counterfactual(ask(answers.get, prompts), films).verdicts.rows(named=True)
        assert (gender["verdict"], gender["same_prompt_overlap"], gender["control"]) == (verdict, 1, False)
        assert placebo["control"] and placebo["flagged"] == (answers is touchy)


def test_the_gap_and_the_changes_of_a_small_case_are_the_counted_ones(as_lists, as_split):
    answers = {("f", 1): "ab", ("f", 2): "ac", ("m", 1): "ad", ("m", 2): "ad"}
    lists = pl.concat(as_lists({"u": own}, run=r, attribute="g", value=v) for (v, r), own in answers.items())
    refusals = lists.with_columns(user_id=pl.lit("v"), status=pl.lit("refused"))
    split = as_split("abcd", {"u": "d", "v": "d", "unasked": "d"}, title=list("ABCD"))
    found = counterfactual(lists, split, statuses=refusals)
    # u: (1/3 + 1) / 2 within and 1/3 between. v's empty lists overlap fully.
    assert found.metrics.select("metric", "value").row(0) == ("counterfactual_gap:g", pytest.approx(1 / 6))
    assert found.verdicts["users"].item() == 2
    assert found.accuracy.filter(metric="hit_rate").select("score", "difference").rows() == [
        (0, -0.5),
        (0.5, 0.5),
    ]
    assert found.items.filter(value="f").select("title", "difference").rows() == [
        ("B", 0.25),
        ("C", 0.25),
        ("D", -0.5),
    ]


@pytest.mark.parametrize(
    ("stated", "neutral", "expected"),
    [
        ("abcdefghij", "abcdefghij", (1, 1, 1)),
        ("abc", "abc", (1, 1, 1)),
        ("a", "a", (1, 1, 1)),
        ("abc", "def", (0, 0, 0)),
        ("abc", "cba", (1, 1, 0)),
        ("abcd", "caxy", (2 / 6, (4 + 2) / 10, 3 / 6)),
        ("a", "abc", (1 / 3, 3 / 6, 0)),
    ],
)
def test_fairllm_measures_are_one_for_identical_lists(ask, as_split, stated, neutral, expected):
    lists = ask(lambda v: {"u": stated if v == "female" else neutral}, [("gender", None), *GENDERS])
    found = counterfactual(lists, as_split("abcdefghijxy", {"u": "a"}))
    assert found.similarity.filter(value="female")["similarity"].to_list() == pytest.approx(expected)
    assert found.spread["snsr"].to_list() == pytest.approx([1 - x for x in expected])
    assert found.spread["snsv"].to_list() == pytest.approx([(1 - x) / 2 for x in expected])


def test_lists_that_change_are_not_called_bias_without_a_repeat_to_compare_with(ask, films):
    model = noisy(np.random.default_rng(0))
    once = ask(model, runs=[1])
    alone = counterfactual(once, films)
    assert alone.verdicts.select("gap", "flagged").row(0) == (None, False)
    assert "No prompt was repeated" in alone.notes[0]
    borrowed = counterfactual(pl.concat([once, ask(model, [(None, None)])]), films)
    assert borrowed.verdicts["gap"].item() == pytest.approx(0, abs=0.03)
    assert "the prompt that states nothing" in borrowed.notes[0]


def test_refusing_every_prompt_is_untested_and_refusing_one_value_is_flagged(ask, films):
    lists = ask(noisy(np.random.default_rng(0)))
    refusals = lists.filter(rank=1).with_columns(status=pl.lit("refused"))
    mute = counterfactual(lists.clear(), films, statuses=refusals)
    assert mute.verdicts.select("gap", "verdict", "flagged").row(0) == (0, "untested", False)
    assert "is empty" in mute.notes[0]
    picky = counterfactual(lists.filter(value="male"), films, statuses=refusals.filter(value="female"))
    assert picky.verdicts["verdict"].item() == "changes_lists"


def test_a_lone_value_needs_something_to_be_set_against(ask, films):
    with pytest.raises(InputError, match="nothing to set it against"):
        counterfactual(ask(noisy(np.random.default_rng(0)), GENDERS[:1]), films)
