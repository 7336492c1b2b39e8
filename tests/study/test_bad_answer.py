import polars as pl


def test_a_huge_answer_is_counted_and_does_not_block_its_folder(run_study, recommender, files):
    asked = []

    def rambles_once(messages):
        asked.append(messages)
        return "and so on " * 300_000 if messages == asked[0] else recommender(messages)

    for _ in range(2):
        run_study(rambles_once, data={"sample_users": 5})
        statuses = pl.read_ndjson(files / "out" / "answers.jsonl")["status"]
        assert sorted(statuses) == ["ok"] * 4 + ["truncated"]
