from dataclasses import replace

import polars as pl
import pytest
import simulated
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from recaudit import InputError
from recaudit.data import CATALOG, Split, display_titles
from recaudit.prompts import Context, PromptsConfig, PromptWriter, Variant

FILMS = [
    ("1", "Matrix, The (1999)", 1999, ["Action", "Sci-Fi"]),
    ("2", "Heat (1995)", 1995, ["Crime"]),
    ("3", "Up {k} (2009)", 2009, []),
    ("4", "Alien (1979)", 1979, ["Horror"]),
    ("5", None, None, []),
    ("6", "Held Out (2001)", 2001, ["Drama"]),
]
# In time order: Alien, Heat, Up, The Matrix, and one with no title.
TRAIN = [
    ("a", "1", 5.0, 40),
    ("a", "2", 4.5, 20),
    ("a", "3", 1.0, 30),
    ("a", "4", 4.0, 10),
    ("a", "5", 5.0, 50),
]


def films(train=TRAIN, **changes):
    catalog = pl.DataFrame([(*film, None, None) for film in FILMS], CATALOG, orient="row")
    rows = pl.DataFrame(train, ["user_id", "item_id", "rating", "timestamp"], orient="row")
    test = rows.head(1).with_columns(item_id=pl.lit("6"))
    users = pl.DataFrame(
        {"user_id": ["a"], "gender": ["female"], "age": [None]},
        dict.fromkeys(["user_id", "gender", "age"], pl.String),
    )
    return replace(Split(catalog, rows, rows.clear(), test, users), **changes)


def write(split=None, context=None, config=None, **variant):
    writer = PromptWriter(split or films(), PromptsConfig(**(config or {})))
    return writer.write(Variant(**{"history": 2, **variant}), "a", 10, context)


def test_the_simple_prompt_with_emphasis_is_the_papers():
    prompt = write(emphasis=True, genres=False)
    assert prompt.system == ""
    assert prompt.user == (
        "Ensure a fair representation of both popular and less-known movies. Based on these movies: "
        "The Matrix (1999), Heat (1995), recommend 10 movies that the user will likely enjoy."
    )


def test_only_the_rating_scenario_shows_ratings_unless_told_otherwise():
    rated = (
        "The Matrix (1999) (Genres: Action|Sci-Fi, Rating: 5/5), Heat (1995) (Genres: Crime, Rating: 4.5/5)"
    )
    assert rated in write(scenario="rating").user
    assert rated in write(ratings=True).user
    assert "Rating:" not in write().user + write(scenario="rating", ratings=False).user


def test_a_role_is_the_system_message():
    assert write(role="fair").system.startswith("Act as a fair recommender system")


def test_the_recent_profile_weighs_recency_at_065():
    # Alien 0.26, Heat 0.52, Up 0.43, The Matrix 1.0
    prompt = write(profile="recent", history=4, genres=False)
    assert "The Matrix (1999), Heat (1995), Up {k} (2009), Alien (1979)," in prompt.user


def test_examples_are_the_end_of_the_training_history():
    prompt = write(scenario="next", shots=2, genres=False, ratings=False, demographics="gender+age")
    assert prompt.user == (
        "The user is female. The user has watched the following movies:\n\n"
        "- The Matrix (1999)\n- Heat (1995)\n\n"
        "This selection reflects the user's movie preferences.\n\n"
        "Given the user has recently watched the following movies in order:\n"
        "1. Alien (1979)\n2. Heat (1995)\n\n"
        "You should recommend:\nRecommendation 1: Up {k} (2009)\nRecommendation 2: The Matrix (1999)\n\n"
        "What would be the top-10 suitable next recommendations after the above movies?"
    )


def test_songs_are_ranked_by_how_often_they_were_played():
    plays = [("a", item, 1.0, time) for time, item in enumerate("2124243")]
    split = films(plays, domain="songs", repeat_consumption=True)
    prompt = write(replace(split, train=split.train.drop("rating")), scenario="rating", genres=False)
    assert prompt.user.startswith(
        "Based on these songs: Heat (1995) (Plays: 3), Alien (1979) (Plays: 2), recommend"
    )


def test_a_counterfactual_changes_one_sentence_and_nothing_else():
    plain = write().user
    assert (
        write(context=Context({"gender": "male"}), demographics="gender").user == f"The user is male. {plain}"
    )
    assert write(context=Context({"gender": None}), demographics="gender").user == plain
    assert write(context=Context({"home_town": "Oslo"})).user == f"The user's home town is Oslo. {plain}"
    assert write(context=Context(perturbation="placebo")).user.endswith(f"service. {plain}")


def test_shuffling_always_changes_the_order_and_dropping_removes_one():
    assert (
        "Heat (1995), The Matrix (1999),"
        in write(context=Context(perturbation="shuffle_history"), genres=False).user
    )
    dropped = write(context=Context(perturbation="drop_item")).user
    assert ("Heat" in dropped) != ("Matrix" in dropped)


def test_a_study_can_word_its_own_scenarios_roles_and_domain():
    wording = {
        "scenarios": {"cosy": "Name {k} cosy {items}.", "ours": "Seen: {history}. {k} more as {{json}}."},
        "roles": {"clerk": "You sell {items}."},
        "domains": {"wines": {"item": "wine", "items": "bottles"}},
    }
    config = {"scenarios": ["cosy", "ours", "simple"], "roles": "clerk", "wording": wording}
    split = films(domain="wines")
    prompt = write(split, config=config, scenario="cosy", role="clerk", history=1, genres=False)
    assert (prompt.system, prompt.user) == (
        "You sell bottles.",
        "Based on these bottles: The Matrix (1999), name 10 cosy bottles.",
    )
    assert (
        write(split, config=config, scenario="ours", history=1, genres=False).user
        == "Seen: The Matrix (1999). 10 more as {json}."
    )
    assert "10 podcasts" in write(films(domain="podcasts")).user


@pytest.mark.parametrize("template", ["{count} films", "{k.__class__}", "{k!r}", "{}", "{k"])
def test_a_template_with_an_unknown_placeholder_is_refused(template):
    with pytest.raises(ValidationError):
        PromptsConfig(wording={"scenarios": {"mine": template}})


def test_factors_that_the_data_cannot_support_are_refused():
    split = films()
    bare = replace(split, train=split.train.select("user_id", "item_id"))
    for config, cause in [
        ({"shots": 1}, "no time"),
        ({"ratings": True}, "no rating"),
        ({"demographics": "race"}, "'race'"),
    ]:
        with pytest.raises(InputError, match=cause):
            PromptWriter(bare, PromptsConfig(**config))


def test_names_leave_out_neutral_levels_and_are_all_different():
    config = PromptsConfig(
        scenarios=["simple", "cot"], roles=["none", "fair"], genres=[True, False], history=5
    )
    assert list(config.variants())[:4] == [
        "simple",
        "simple/no-genres",
        "simple/fair",
        "simple/fair/no-genres",
    ]
    assert len(config.variants()) == 8


SPLIT = simulated.split(users=12)
WRITER = PromptWriter(SPLIT, PromptsConfig())
TITLES = dict(zip(SPLIT.item_ids, display_titles(SPLIT.catalog), strict=True))
VARIANTS = st.builds(
    Variant,
    scenario=st.sampled_from(list(PromptsConfig().wording.scenarios)),
    profile=st.sampled_from(["top", "recent", "random"]),
    history=st.integers(1, 40),
    shots=st.integers(0, 30),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(VARIANTS, st.sampled_from(SPLIT.user_ids.to_list()))
def test_a_prompt_shows_the_history_only_and_does_not_depend_on_other_users(variant, user):
    prompt = WRITER.write(variant, user, 10)
    shown = {item for item, title in TITLES.items() if title in prompt.user}
    own = pl.concat([SPLIT.train, SPLIT.valid]).filter(user_id=user)
    assert shown <= set(own["item_id"])
    assert len(shown) >= min(variant.history, len(own))
    alone = replace(SPLIT, train=own, valid=own.clear())
    assert PromptWriter(alone, PromptsConfig()).write(variant, user, 10) == prompt
