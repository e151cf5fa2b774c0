import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from recbandit import InputError
from recbandit.spec_files import BUILT_IN, read_spec
from recbandit.sweeps import prepare
from recbandit_envs.core.location import Location
from recbandit_tuning.sweep.document import parse_assignments, parse_yaml
from recbandit_tuning.sweep.search import Search
from recbandit_tuning.sweep.spec import Range
from recbandit_tuning.sweep.store import Store
from recbandit_tuning.sweep.trial import slug
from support import write

HEAD = "environments:\n  e: {source: sample}\n"


def spec(text, **overrides):
    return read_spec(write({"specs/s.yaml": text}) / "specs/s.yaml", overrides)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_specs_are_valid(name):
    assert read_spec(name, {}).name == name


def test_numbers_are_read_as_people_mean_them():
    parsed = spec(
        HEAD + "steps: 1e4\nseeds: 010\npolicies: [{name: ppo, learning_rate: [1e-4, 1E-3]}]"
    )
    assert (parsed.name, parsed.grid["steps"], parsed.seeds) == ("s", [10_000], 10)
    assert parsed.entries[0].grid == {"learning_rate": [0.0001, 0.001]}


def test_paths_are_relative_to_the_spec_and_resolved_once(films):
    films.save("specs/built")
    resolved = spec("environments: {e: built}\npolicies: [random]").resolved
    assert resolved["environments"] == {"e": {"source": str(Path("specs/built").absolute())}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "seeds: 1\nseeds: 2", r"s.yaml, line 4: the key 'seeds' is given twice"),
        (HEAD + "policies: [its", r"s.yaml, line 3"),
        (HEAD + "policies: [its]\nseed: 3", "unknown key 'seed'; did you mean 'seeds'"),
        (HEAD + "policies: [Thomson]", "unknown policy 'Thomson'; did you mean 'thompson'"),
        (HEAD + "policies: [{name: its, inheritence: 1}]", "its: .* did you mean 'inheritance'"),
        (
            HEAD + "policies: [{name: its, inheritance: [0.1, 30]}]",
            "inheritance: 30 should be less",
        ),
        (HEAD + "policies: [{name: its, inheritance: {low: 0, high: 2}}]", "should be less"),
        (HEAD + "policies: [{name: its, inheritance: {low: 0, high: 1, log: true}}]", "above 0"),
        (HEAD + "policies: [{name: its, inheritance: []}]", "empty list"),
        (HEAD + "policies: [{name: its, trials: 5}]", "no parameter has a range"),
        (HEAD + "policies: [{name: its, environments: [x]}]", "unknown environment 'x'"),
        (HEAD + "policies: [its, its, its]", "two policies are labelled"),
        (HEAD + "policies: ['nowhere:Policy']", "cannot find the module"),
        (HEAD + "policies: ['json:JSONDecoder']", "not a subclass"),
        (HEAD, "'policies' is missing"),
        (
            "environments: {e: no/such}\npolicies: [its]",
            r"environments.e: \S+specs/no/such does not",
        ),
        ("just words", "is not a spec"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InputError, match=message):
        spec(text)


def test_ten_million_trials_are_refused_without_being_listed():
    grid = {name: list(range(1, 217)) for name in ("width", "batch_size", "epochs")}
    with pytest.raises(InputError, match=r"10,077,696 trials .* limits are 10,000 trials"):
        spec(HEAD + yaml.dump({"policies": [{"name": "ppo", **grid}]}))


NESTED = "a0: &a0 {k: lots}\n" + "".join(
    f"a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 9)}]}}\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NESTED, "limits are 500,000 values"),
        (NESTED.replace("{<<: [", "[").replace("]}", "]"), "limits are 500,000 values"),
        (f"a: &a {'x' * 10**5}\nb: [{'*a, ' * 99}]", "5,000,000 characters"),
        ("#" * 6_000_000, "limit of 5,000,000 characters"),
        (HEAD + "policies: &p [*p]", "contains itself"),
        ("a: " + "[" * 5000, "limit of 40 levels"),
        (HEAD + f"seeds: {'9' * 5000}\npolicies: [random]", "seeds: '999"),
        (
            HEAD + f"fresh_seeds: 1e5\nsteps: {list(range(1, 102))}\npolicies: [its]",
            "101 finalists",
        ),
        (HEAD + "cpus: 99999\npolicies: [random]", "less than or equal to 1024"),
    ],
    ids=["merged", "nested", "repeated", "long", "circular", "deep", "digits", "fresh", "cpus"],
)
def test_a_spec_past_a_limit_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        spec(text)


def test_so_is_a_dictionary_and_modest_aliases_are_not():
    (circular := {"policies": []})["policies"].append(circular)
    for document, overrides in ((circular, {}), ({}, {"steps": range(10**12)})):
        with pytest.raises(InputError, match="limit"):
            read_spec(document, overrides)
    parsed = spec(HEAD + "policies: [&a {name: its, inheritance: 1}, {<<: *a, label: again}]")
    assert [entry.grid for entry in parsed.entries] == [{"inheritance": [1]}] * 2


@pytest.mark.parametrize(
    ("settings", "fresh"),
    [
        ("policies: [thompson]\nsteps: 1000\nseeds: 2", 300),
        ("policies: [thompson, its]", 300),
        ("policies: [thompson, its]\nsteps: 1e6", 100),
        ("policies: [thompson]\nsteps: 1000\nseeds: 400", 400),
        ("policies: [thompson, ppo]\nsteps: 20000\nseeds: 2", 30),
        ("policies: [{name: ppo, preset: paper}]\nseeds: 2", 2),
        ("policies: [{name: ppo, preset: paper}]", 30),
        ("policies: [thompson]\nsteps: 1000\nfresh_seeds: 3", 3),
    ],
)
def test_cheap_policies_get_enough_fresh_seeds(genres, settings, fresh):
    genres.save("e")
    plan, _ = prepare(write({"s.yaml": "environments: {e: e}\n" + settings}) / "s.yaml", "out", {})
    assert list(plan.fresh_seeds.values()) == [fresh]


def test_a_search_makes_the_same_suggestions_under_each_optuna_that_is_allowed():
    ranges = {"x": Range(low=0, high=1), "y": Range(low=1, high=1000, log=True)}
    search, points = Search(Location.of("search.json"), ranges, {"y"}), []
    for _ in range(3):
        points += search.next_round([(p["x"] - 0.3) ** 2 + abs(p["y"] - 30) / 100 for p in points])
    assert [point["y"] for point in points[8:]] == [1, 8, 537, 755, 23, 4, 10, 101]
    assert points[-1]["x"] == pytest.approx(0.0983, abs=1e-4)


def test_sweeping_inheritance_over_one_period_is_refused(ratings):
    document = {"name": "n", "environments": {"e": str(ratings)}}
    with pytest.raises(InputError, match="sweeping inheritance changes nothing"):
        prepare(document | {"policies": [{"name": "its", "inheritance": [0.1, 0.2]}]}, None, {})


def test_set_reaches_any_value():
    settings = [
        "seeds=3",
        "environments.e.arms=7",
        "policies.its.inheritance=[0.1, 1e-2]",
        "policies.0.forget=no",
    ]
    parsed = spec(HEAD + "policies: [thompson, its]", **parse_assignments(settings))
    assert (parsed.seeds, parsed.environments["e"].recipe.arms) == (3, 7)
    assert [entry.grid for entry in parsed.entries] == [
        {"forget": [False]},
        {"inheritance": [0.1, 0.01]},
    ]
    assert parse_assignments(["a=|", "b=%d/%m", "c=,"]) == {"a": "|", "b": "%d/%m", "c": ","}


def test_a_key_follows_a_users_policy_and_its_imports(ratings, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    policy = "from recbandit_tuning.policies.baselines import Random\nfrom . import size\n"
    policy += "class P(Random):\n    n: int = size.N"
    write(
        {"kit/__init__.py": "", "kit/mine.py": policy, "kit/size.py": "N = 1", "kit/other.py": ""}
    )

    def trials():
        document = {
            "name": "n",
            "environments": {"e": str(ratings)},
            "policies": ["random", "kit.mine:P"],
        }
        plan, _ = prepare(document, None, {})
        return [plan.trial(branch, {}) for branch in plan.branches]

    before = trials()
    write({"kit/other.py": "UNUSED = 1"})
    assert trials() == before
    write({"kit/size.py": "N = 2"})
    built_in, own, _popular = trials()
    assert (built_in, own.parameters) == (before[0], {"n": 2})
    assert own.key != before[1].key


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 5)
    | st.floats()
    | st.sampled_from(["its", "sample", "e", "", "a:b"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["name", "source", "format", "low", "high", "inheritance", "e", "arms"]
            ),
            inner,
        )
    ),
    max_leaves=8,
)


@given(
    st.sampled_from(
        ["name", "environments", "policies", "steps", "environments.e", "policies.0.inheritance"]
    ),
    values,
)
def test_any_value_gives_a_spec_or_a_message(path, value):
    with suppress(InputError):
        assert spec(HEAD + "policies: [its]", **{path: value}).trial_count >= 1


@given(st.floats(allow_nan=False, allow_infinity=False) | st.integers())
def test_any_number_is_read_back(number):
    assert parse_yaml(repr(number), "") == number


@given(st.text(), st.text())
def test_a_slug_is_a_plain_and_distinct_file_name(one, other):
    assert set(slug(one)) <= set("abcdefghijklmnopqrstuvwxyz0123456789_-")
    assert (slug(one) == slug(other)) == (one == other)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9)), max_size=4), st.integers(1, 30))
def test_missing_seeds_are_those_in_no_chunk(tmp_path_factory, chunks, count):
    folder = tmp_path_factory.mktemp("store")
    write({f"trials/k/seeds-{start}-{start + more}.npz": "" for start, more in chunks}, folder)
    held = {seed for start, more in chunks for seed in range(start, start + more + 1)}
    gaps = Store(Location.of(folder)).missing("k", range(count))
    assert [seed for gap in gaps for seed in gap] == sorted(set(range(count)) - held)
