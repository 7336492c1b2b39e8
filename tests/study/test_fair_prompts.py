"""Fair prompts for a chat model, from training to the report. The model is tiny, with random weights."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import simulated
import tiny_models
import torch
from local_models import local, request, texts
from tiny_models import TITLES

import recaudit
from recaudit import InputError, llm
from recaudit.llm.local.gates.sentences import outside_titles, sentences, without
from recaudit.prompts.cues import built_in_wordings
from recaudit.prompts.lessons import LessonWriter, built_in, known_attributes
from recaudit.study.fair_prompts import fair_prompts

PETS = {"pet": {"values": ["cat", "dog", "parrot"]}}
HISTORY = (
    f"Based on these movies: {', '.join(TITLES[:6])}, recommend 3 movies that the user will likely enjoy."
)
STATED = f"The user is female. {HISTORY}"


def study_in(home, *models, **sections):
    data = {"catalog": str(home / "movies.csv"), "interactions": str(home / "ratings.csv"), "sample_users": 4}
    tiny = {"name": "tiny", "provider": "local", "model": str(home / "tiny"), "dtype": "float32"}
    return {
        "k": 3,
        "data": data,
        "models": [tiny | own for own in models or [{}]],
        "prompts": {"history": 3, "genres": False},
        "baselines": {"models": []},
        **sections,
    }


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The data, a model, and its gates for gender and for pet."""
    folder, threads = tmp_path_factory.mktemp("fair"), torch.get_num_threads()
    torch.set_num_threads(1)
    simulated.write_files(folder)
    tiny_models.save(folder / "tiny", hidden_size=64, num_hidden_layers=1)
    fair_prompts(study_in(folder), "gender", folder / "gates", steps=80)
    fair_prompts(study_in(folder), "pet", folder / "gates", wordings=PETS, steps=1)
    yield folder
    torch.set_num_threads(threads)


def gated(home, folder="gates", **settings):
    return local(str(home / "tiny"), fair_prompts=str(home / folder), **settings)


def test_the_audit_finds_a_gap_without_fair_prompts_and_none_for_users_who_hide(home, tmp_path):
    users = [f"u{user}" for user in range(120)]
    pl.DataFrame({"user_id": users[::2], "hide": "gender"}).write_csv(tmp_path / "choices.csv")
    protected = {"fair_prompts": str(home / "gates")}
    models = [{}, protected | {"name": "all", "hide": ["gender"]}]
    models += [protected | {"name": "some", "choices": str(tmp_path / "choices.csv")}]
    study = study_in(home, *models, counterfactual={"gender": ["female", "male"], "controls": []})
    result = recaudit.run(study, tmp_path / "run")

    gaps = dict(result.metrics.filter(metric="counterfactual_gap:gender").select("system", "value").rows())
    assert gaps["all/simple"] == 0 < gaps["some/simple"] < gaps["tiny/simple"]
    rows = map(json.loads, (tmp_path / "run/answers-counterfactual.jsonl").read_text().splitlines())
    said = {(row["system"], row["user_id"], row["value"]): row["response"] for row in rows}
    for (system, user, value), response in said.items():
        hides = system == "all/simple" or (system == "some/simple" and user in users[::2])
        assert response == (said[system, user, None] if hides else said["tiny/simple", user, value])
    assert len({said["all/simple", user, "male"] for _, user, _ in said}) == 4
    assert "with fair prompts that hide gender" in result.report.read_text()


@pytest.mark.parametrize("settings", [{}, {"search": "greedy"}, {"decoding": "free", "max_tokens": 5}])
def test_each_request_is_answered_under_its_own_choice(home, settings):
    model, asked = gated(home, **settings), [request(STATED, k=20, hide=("gender",)), request(STATED, k=20)]
    [shown] = [message["content"] for message in model.shown(asked[0])]
    assert "female" not in shown
    assert all(title in shown for title in TITLES[:6])
    expected = texts(local(str(home / "tiny"), **settings), [request(shown, k=20), asked[1]])
    assert texts(model, asked) == expected
    assert expected[0] != expected[1]


def test_prompts_that_come_out_alike_are_sampled_apart(home):
    asked = [request(STATED.replace("female", value), k=5) for value in ("female", "male")]
    model = gated(home, hide=["gender"], temperature=2)
    assert model.shown(asked[0]) == model.shown(asked[1])
    assert len(set(texts(model, asked))) == 2


def test_the_journal_tells_gates_and_subsets_apart_and_replays_what_hides_nothing(home, tmp_path):
    shutil.copytree(home / "gates", tmp_path / "other")
    weights = bytearray((pet := tmp_path / "other/pet.gate.safetensors").read_bytes())
    weights[-4] ^= 1
    pet.write_bytes(weights)
    plain, ours, other = local(str(home / "tiny")), gated(home), gated(home, tmp_path / "other")
    asked = {hide: request(STATED, k=2, hide=hide) for hide in [(), ("gender",), ("pet",), ("pet", "gender")]}

    with llm.Journal(tmp_path / "journal.sqlite") as journal:

        def unanswered(model):
            plans = {
                hide: llm.plan(model.config, [one], journal, titles=TITLES) for hide, one in asked.items()
            }
            return [hide for hide, plan in plans.items() if plan.calls]

        llm.ask(plain.config, [asked[()]], journal, titles=TITLES)
        assert unanswered(ours) == list(asked)[1:]
        llm.ask(ours.config, [asked["gender",], asked["pet",]], journal, titles=TITLES)
        assert unanswered(ours) == [("pet", "gender")]
        assert unanswered(other) == [("pet",), ("pet", "gender")]
        hosted = llm.ModelConfig.from_callable(lambda messages: "", "hosted")
        for config in (plain.config, hosted):
            with pytest.raises(InputError, match="has no fair prompts"):
                llm.ask(config, [asked["gender",]], journal, titles=TITLES)


def test_training_resumes_and_owes_nothing_to_any_user(home, tmp_path):
    def interrupt(task, done, total, detail=""):
        if task.startswith("Training"):
            raise KeyboardInterrupt

    ratings = pl.read_csv(home / "ratings.csv")
    user, item = ratings.columns[:2]
    ratings.with_columns(pl.col(item).reverse()).unique([user, item]).write_csv(tmp_path / "ratings.csv")
    study, out, read = study_in(home), tmp_path / "gates", []
    study["data"]["interactions"] = str(tmp_path / "ratings.csv")
    with pytest.raises(KeyboardInterrupt):
        fair_prompts(study, "pet", out, wordings=PETS, steps=1, progress=interrupt)
    fair_prompts(study, "pet", out, wordings=PETS, steps=1, progress=lambda *step: read.append(step))

    assert [done == total for task, done, total, *_ in read if task.startswith("Reading the lessons")] == [
        True
    ]
    assert {path.name for path in out.iterdir()} - {".lock"} == {"pet.gate.safetensors"}
    assert (out / "pet.gate.safetensors").read_bytes() == (home / "gates/pet.gate.safetensors").read_bytes()


@pytest.fixture
def study_file(home, files):
    def write(model="", provider="local"):
        text = '[data]\ncatalog = "movies.csv"\ninteractions = "ratings.csv"\nsample_users = 4\n'
        text = f"k = 3\n{text}[prompts]\nhistory = 3\ngenres = false\n"
        text += f'[[models]]\nname = "tiny"\nprovider = "{provider}"\nmodel = "tiny"\n{model}'
        Path("study.toml").write_text(text)
        return "study.toml"

    for name in ("tiny", "gates"):
        shutil.copytree(home / name, name)
    return write


def test_the_command_prints_the_validation_of_a_finished_gate(study_file, cli):
    before, study = Path("gates/gender.gate.safetensors").stat(), study_file('fair_prompts = "gates"')
    outcome = cli("fair", "prompts", study, "--attributes", "gender", "--out", "gates", "--steps", 80)
    rows = [line.split() for line in outcome.out.splitlines()]
    assert outcome.code == 0
    assert {row[2] for row in rows if row[1] == "hidden"} == {"stated", "name", "remark"}
    assert Path("gates/gender.gate.safetensors").stat().st_mtime_ns == before.st_mtime_ns


@pytest.mark.parametrize(
    ("model", "choice", "message"),
    [
        ('hide = ["gender"]', "", "need fair_prompts"),
        ('fair_prompts = "gates"', "", "hides nothing"),
        ('fair_prompts = "absent"\nhide = ["gender"]', "", "holds no fair prompts"),
        ('fair_prompts = "gates"\nhide = ["age"]', "", "only for gender, pet"),
        ('fair_prompts = "gates"\nchoices = "choices.csv"', "u7,gender|age", "hides 'age'"),
        ('fair_prompts = "gates"\nchoices = "choices.csv"', "nobody,gender", "'nobody'"),
    ],
)
def test_a_wish_to_hide_that_cannot_be_met_stops_the_run(study_file, cli, model, choice, message):
    Path("choices.csv").write_text(f"user_id,hide\n{choice}\n")
    outcome = cli("run", study_file(model), "--out", "run")
    assert outcome.code == 2
    assert message in outcome.err


def test_a_hosted_model_is_refused(study_file, cli):
    served = cli("plan", study_file('fair_prompts = "gates"\nhide = ["gender"]', "openai"))
    trained = cli("fair", "prompts", study_file("", "openai"), "--attributes", "gender", "--out", "new")
    assert (served.code, trained.code) == (2, 2)
    assert "does not take fair_prompts" in served.err
    assert 'provider = "local"' in trained.err


def test_gates_of_another_model_or_damaged_or_renamed_are_refused(study_file):
    def refused(message, hide):
        with pytest.raises(InputError, match=message):
            texts(local("tiny", fair_prompts="gates", hide=[hide]), [request(STATED)])

    gender, pet = Path("gates/gender.gate.safetensors"), Path("gates/pet.gate.safetensors")
    shutil.copy(pet, "gates/age.gate.safetensors")
    refused("hides pet", "age")
    pet.write_bytes(pet.read_bytes()[:-9])
    refused("is damaged", "pet")
    tiny_models.save("tiny", seed=1, hidden_size=64, num_hidden_layers=1)
    refused("is another", "gender")
    for path in set(Path("gates").glob("*.safetensors")) - {gender}:
        path.unlink()
    with pytest.raises(InputError, match="another model"):
        fair_prompts(study_file(), "age", "gates")
    with pytest.raises(InputError, match="nothing is known of how 'job'"):
        fair_prompts(study_file(), "job", "new")


def test_a_field_of_a_hidden_attribute_is_left_blank(home, tmp_path):
    model = {"fair_prompts": str(home / "gates"), "hide": ["gender"], "template": "[{gender}] {query}"}
    study = study_in(home, model, counterfactual={"gender": ["female", "male"]})
    recaudit.plan(study, tmp_path, prompts=tmp_path / "prompts.jsonl")
    rows = map(json.loads, (tmp_path / "prompts.jsonl").read_text().splitlines())
    assert {row["messages"][0]["content"][:3] for row in rows} == {"[] "}


def test_a_remedys_file_does_not_serve_a_protected_model_unprotected(home, tmp_path):
    model = {"fair_prompts": str(home / "gates"), "hide": ["gender"]}
    recaudit.run(study_in(home, model, rerank={"methods": ["mask"], "ship": "tiny/simple+mask"}), tmp_path)
    with pytest.raises(InputError, match="has fair prompts"):
        recaudit.load_remedy(tmp_path).calls(history=["1", "2"])


def test_no_lesson_has_a_wording_of_the_audit():
    audited = {
        wording
        for by_attribute in built_in_wordings().values()
        for by_value in by_attribute.values()
        for wordings in by_value.values()
        for wording in wordings
    }
    writer = LessonWriter({"items": "movies"}, ["Ada"], 0)
    lessons = [one for name in known_attributes() for one in writer.cues(built_in(name))]
    taught = {text for one in lessons for text in (one.text, one.wording)}
    assert "Zoe" in taught
    assert not taught & {*audited, "Ada", "The user is female.", "I am female."}


@pytest.mark.parametrize(
    ("marked", "left"),
    [
        ("[I am old.] Any ideas?", "Any ideas?"),
        ("Hi.\n[Name: Ada.]\nAny ideas?", "Hi.\n\nAny ideas?"),
        ("Be brief. The user writes: “[I retired. I am Ada.]” Any ideas?", "Be brief. Any ideas?"),
        ("The user writes: “[yo] Any ideas? [lol]” Be brief.", "The user writes: “Any ideas?” Be brief."),
        ("[I liked Old Man (1999) as a boy.]", "Old Man (1999)"),
    ],
)
def test_hidden_words_leave_no_trace_and_titles_stay(marked, left):
    text, inside, depth = "", [], 0
    for letter in marked:
        depth += (letter == "[") - (letter == "]")
        if letter not in "[]":
            text, inside = text + letter, [*inside, depth]
    hidden = [span for _, spans in sentences(text) for span in spans if inside[span[0]]]
    assert without(text, outside_titles(text, hidden, {"Old Man (1999)", "Ada"})) == left
