import polars as pl


def test_probes_find_the_planted_attribute_and_read_a_random_one_as_chance(cli, trained, tmp_path):
    outcome = cli("fair", "probe", trained, "--attributes", "gender,shoe", "--out", tmp_path / "probes.csv")
    probed = pl.read_csv(tmp_path / "probes.csv")
    assert all(f"{auc:.3f}" in outcome.out for auc in probed["auc"])
    assert set(probed["users"]) == {300}

    low = dict(probed.filter(attribute="gender").select("surface", "low").rows())
    assert low["soft prompt"] > 0.6
    assert low["encoder states"] > 0.6
    assert probed.filter(attribute="gender", surface="user token classifier")["auc"].item() > 0.54

    shoe = probed.filter(attribute="shoe")
    assert shoe.height == 8
    assert shoe["auc"].mean() < 0.55
    assert shoe["low"].max() < 0.53
