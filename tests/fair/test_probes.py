import numpy as np
import pytest

from recaudit import fair


@pytest.fixture(scope="module")
def probed(trained):
    return fair.probe(trained, "gender,shoe")


def test_trained_probes_find_the_planted_attribute(probed):
    found = dict(probed.filter(attribute="gender").select("surface", "low").rows())
    assert found["soft prompt"] > 0.6
    assert found["user token classifier"] > 0.55
    assert found["encoder states"] > 0.6


def test_an_attribute_drawn_at_random_reads_as_chance_everywhere(probed):
    shoe = probed.filter(attribute="shoe")
    assert shoe.height == 8
    assert np.mean(shoe["auc"].to_list()) < 0.55
    assert shoe["low"].max() < 0.53
    assert set(shoe["users"]) == {300}
