"""A save is all or nothing, and never loses real feedback unasked."""

import itertools
import json
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import recbandit
from recbandit import InputError
from support import cli, cut_short, write

STORED = Path(__file__).with_name("stored")
BOOSTED = """
import pathlib, numpy as np, recbandit

class Boosted(recbandit.Policy):
    boost: pathlib.Path | None = None

    def start(self):
        self.totals = np.zeros(self.problem.arms)

    def select(self, context, open_arms):
        return self.rng.choice(np.flatnonzero(open_arms))

    def update(self, context, arm, reward):
        self.totals[arm] += reward

    def scores(self, contexts):
        return np.tile({sign}self.totals + float(self.boost.read_text()), (len(contexts), 1))
"""


def answer(folder):
    return recbandit.load_policy(folder).recommend(1, top=99).to_csv()


def names_in(folder):
    return {path.name for path in Path(folder).iterdir()}


def own(env, sign, boost):
    write({"boosted.py": BOOSTED.format(sign=sign), "boost.txt": boost})
    return recbandit.run(env, "boosted:Boosted", steps=50, seeds=1, boost="boost.txt").trained


def taught(trained, reward=5):
    trained.policy.update(trained.environment.contexts[0], 0, reward)
    return trained


def each_interruption(old, save, read, how):
    """What `read` finds after a save over `old` is cut short at each write, and after a retry."""
    for count in itertools.count():
        shutil.rmtree("kept", ignore_errors=True)
        if old:
            shutil.copytree(old, "kept")
        if not cut_short(lambda: save("kept"), count, how):
            return
        try:
            found = read("kept")
        except InputError:
            found = None
        yield found
        save("kept")
        assert names_in("kept") == names_in("new")


@pytest.mark.parametrize("how", ["fail", "kill"])
@pytest.mark.parametrize("old", ["own", "format 1", None])
def test_a_policy_is_the_old_or_the_new(films, returning, how, old):
    if old == "format 1":
        shutil.copytree(STORED / "1/policies/own", old)
    elif old:
        own(films, "-", "1").save(old)
    before, new = old and answer(old), own(returning, "+", "2")
    new.save("new")
    # Format 1's subfolders cannot be told from a user's once its manifest has gone.
    found = each_interruption(old, lambda to: new.save(to, overwrite=True), answer, how)
    found = list(itertools.islice(found, 11) if old == "format 1" else found)
    assert len(found) > 9
    assert set(found) <= {before, answer("new")}
    assert found[0] == before


@pytest.mark.parametrize("how", ["fail", "kill"])
def test_an_environment_is_the_old_or_the_new(films, genres, how):
    films.save("old")
    genres.save("new")
    found = set(each_interruption("old", genres.save, lambda it: recbandit.load(it).digest, how))
    assert found == {films.digest, genres.digest}


def test_a_reader_and_two_writers_always_meet_a_whole_policy(films, returning):
    policies = [recbandit.run(e, "lints", steps=50, seeds=1).trained for e in (films, returning)]
    whole = {trained.recommend(1, top=99).to_csv() for trained in policies}
    policies[0].save("kept")
    writers = [
        threading.Thread(target=lambda it=it: [it.save("kept") for _ in range(25)])
        for it in policies
    ]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        assert answer("kept") in whole
    assert answer("kept") in whole


def test_a_folder_whose_parts_disagree_is_refused(films, returning):
    own(films, "-", "1").save("one")
    own(returning, "+", "2").save("other")
    files = [
        sorted(f for f in Path(name).rglob("[!.]*.*") if f.is_file()) for name in ("one", "other")
    ]
    assert len(files[0]) == 6
    for file, foreign in zip(*files, strict=True):
        content = file.read_bytes()
        for replacement in (foreign.read_bytes(), content[: len(content) // 2], None):
            file.unlink() if replacement is None else file.write_bytes(replacement)
            with pytest.raises(InputError, match=r"damaged|not saved or copied|not a saved"):
                recbandit.load_policy("one")
        file.write_bytes(content)
    assert answer("one")


def test_so_is_one_that_an_earlier_release_left_half_replaced(films):
    shutil.copytree(STORED / "1/policies/shared-linucb", "old")
    films.save("old/environment")
    with pytest.raises(InputError, match="learnt on other arm_ids"):
        recbandit.load_policy("old")


def test_real_feedback_is_replaced_only_by_its_own_learner_or_when_asked(films):
    def fresh(name="lints"):
        return recbandit.run(films, name, steps=50, seeds=1).trained

    fresh("thompson").save("kept")
    fresh().save("kept")
    first, second = recbandit.load_policy("kept"), recbandit.load_policy("kept")
    for _ in range(2):
        taught(first).save("kept")
    learnt = answer("kept")
    for other in (fresh(), taught(second, 1), first.afresh()):
        with pytest.raises(InputError, match="may have learnt from real feedback"):
            other.save("kept")
    films.save("env")
    command = ("run", "env", "--policy", "ucb", "--steps", 9, "--save", "kept")
    refused = cli(*command, status=2)
    assert ("--overwrite" in refused.stderr, refused.stdout) == (True, "")
    assert answer("kept") == learnt
    cli(*command, "--overwrite")
    assert json.loads(Path("kept/policy.json").read_text())["policy"] == "ucb"


def test_a_users_policy_is_known_to_have_learnt(films):
    own(films, "+", "1").save("kept")
    recbandit.load_policy("kept").save("kept")
    (trained := own(films, "+", "2")).save("kept")
    taught(trained).save("kept")
    with suppress(InputError):
        own(films, "+", "3").save("kept")
    assert recbandit.load_policy("kept").policy.boost.read_text() == "2"
