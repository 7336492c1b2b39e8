import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from threadpoolctl import threadpool_limits

from recaudit.errors import InputError
from recaudit.metrics import attack, evaluate, list_features, list_leakage
from recaudit.stats.auc import worst_class

FIT, TEST = np.arange(600), np.arange(600, 1200)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_linear_signal_is_read_as_well_as_it_can_be_whatever_its_scale(rng):
    labels = rng.random(1200) < 0.2
    features = rng.normal(size=(1200, 8))
    features[:, 0] = (features[:, 0] + labels) * 1e-4
    found = attack(features, labels, FIT, TEST)
    assert found.low < stats.norm.cdf(1 / np.sqrt(2)) < found.high < found.low + 0.15
    assert found.auc == max(found.by_attacker.values()) == found.by_attacker[found.attacker]


def test_a_signal_that_no_linear_attacker_sees_is_found(rng):
    features = rng.normal(size=(1200, 6))
    found = attack(features, features[:, 0] * features[:, 1] > 0, FIT, TEST)
    assert found.by_attacker["linear"] < 0.6
    assert min(found.by_attacker["mlp"], found.by_attacker["trees"]) > 0.9


def test_shuffled_labels_give_one_half(rng):
    features = rng.normal(size=(1200, 6))
    attacks = [
        attack(features, rng.permutation(features[:, 0] > 0), FIT, TEST, thorough=False) for _ in range(12)
    ]
    assert np.mean([found.auc for found in attacks]) == pytest.approx(0.5, abs=0.04)
    assert sum(found.low > 0.5 for found in attacks) <= 1


def test_an_attacker_who_is_always_wrong_counts_as_always_right(rng):
    labels = rng.random(1200) < 0.5
    found = attack((labels ^ (np.arange(1200) < 600))[:, None], labels, FIT, TEST, thorough=False)
    assert found.low < found.auc == 1


def test_the_auc_is_the_worst_values_without_blank_or_rare_ones():
    labels = np.array(
        (["a"] * 40 + ["b"] * 40 + ["c"] * 40 + ["rare"] * 2 + [None, np.nan] * 239) * 2, object
    )
    found = attack((labels == "a")[:, None], labels, FIT, TEST, thorough=False)
    # a is told from all; b and c each beat a and tie with the other.
    assert (found.auc, found.value, found.classes, found.users) == (1, "a", 3, 120)
    assert found.by_value == {"a": 1, "b": 0.75, "c": 0.75}
    assert found.macro_auc == pytest.approx((1 + 0.75 + 0.75) / 3)
    assert "left out: 4" in found.note


def test_one_value_that_is_given_away_is_not_averaged_out(rng):
    labels = rng.integers(12, size=1200)
    features = rng.normal(size=(1200, 3)) + 2.5 * (labels == 7)[:, None] * [1, 0, 0]
    found = attack(features, labels, FIT, TEST, thorough=False)
    assert found.value == "7"
    assert 0.85 < found.low < stats.norm.cdf(2.5 / np.sqrt(2)) < found.high
    assert found.macro_auc < 0.62


@pytest.mark.parametrize("truth", [0.5, 0.7])
@pytest.mark.parametrize("ties", [False, True])
def test_the_interval_allows_for_choosing_the_worst_of_many_values(rng, truth, ties):
    labels = np.repeat(np.arange(8), [400, 200, 100, 50, 20, 12, 10, 10])
    covered, estimates = 0, []
    for _ in range(150):
        # With ties, one in ten of the others is marked; a share q of the class gives an AUC of 0.45 + q / 2.
        marked = rng.random((3, len(labels), 8)) < 0.1
        marked[:, labels == 2, 2] = rng.random((3, 100)) < 2 * truth - 0.9
        smooth = rng.normal(size=marked.shape)
        smooth[:, labels == 2, 2] += stats.norm.ppf(truth) * np.sqrt(2)
        worst = worst_class(list(marked * 1.0 if ties else smooth), labels)
        covered += worst.low <= truth <= worst.high
        estimates.append(worst.auc)
    assert covered >= 0.93 * 150
    assert np.median(estimates) == pytest.approx(truth, abs=0.06)


def test_too_few_users_give_no_number_and_shared_users_are_refused(rng):
    features, labels = rng.normal(size=(30, 2)), [0, 1] * 15
    found = attack(features, labels, range(15), range(15, 30))
    assert found.auc is None and "too few users" in found.note
    with pytest.raises(InputError, match="keep the two apart"):
        attack(features, labels, range(16), range(15, 30))


def test_lists_leak_through_their_items(rng):
    labels = rng.random(1200) < 0.5
    top = rng.integers(-1, 50, (1200, 5))
    top[:, 4] = 50 + labels
    assert attack(list_features(top, 60), labels, FIT, TEST, thorough=False).auc > 0.99


def test_an_audit_finds_which_systems_reveal_which_attribute(as_lists, films, rng):
    even = np.arange(200)[:, None] % 2 == 0
    telling = as_lists(rng.integers(301, 341, (200, 10)) + 30 * even, "telling")
    blind = as_lists(rng.integers(301, 401, (200, 10)), "blind")
    mute = pl.DataFrame({"system": "mute", "user_id": "u0", "status": "refused"})
    found = list_leakage(evaluate(pl.concat([telling, blind]), films, statuses=mute))
    assert found.attacks.filter("detected").select("system", "attribute").rows() == [("telling", "gender")]
    assert found.metrics.filter(system="mute", metric="leakage:gender")["value"].item() == 0.5


def test_a_seed_fixes_the_audit_on_any_number_of_threads(as_lists, films, rng):
    lists, tables = as_lists(rng.integers(1, 401, (200, 10))), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            evaluation = evaluate(lists, films, seed=7)
            tables.append(pl.concat([evaluation.metrics, list_leakage(evaluation).metrics]))
    assert_frame_equal(*tables)
