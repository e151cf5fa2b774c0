"""A bandit that learns items from the history, and each user from their own feedback.

A reward is the arm's level, plus a shift that all arms share, plus what arms of its age add, plus
the arm's vector times the user's. The vectors of arms are fixed. The user's, the level and the
shift have Gaussian posteriors, which share a reward's surprise by how uncertain they are.
"""

from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from recbandit_envs.core.arrays import Array, Floats, Ints, with_mean
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.history import History
from recbandit_envs.core.lifespans import age_groups
from recbandit_envs.core.log import Log
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.request import UNKNOWN_USER, Request
from recbandit_tuning.policies import ages
from recbandit_tuning.policies.best_arms import Rng
from recbandit_tuning.policies.compiled import MAX_STATE_BYTES, Algorithm, CompiledPolicy
from recbandit_tuning.policies.linear_inputs import Encoder, encode
from recbandit_tuning.policies.noise import Noise, add_error, noise_variance, starting_at
from recbandit_tuning.policies.regression import deviation, fade, predicted, regress
from recbandit_tuning.policies.replay import replay
from recbandit_tuning.policies.tastes import COLD_PULLS, RANK, Tastes, cold_tastes, learnt_tastes

SHIFT_PULLS = 0.1
"""The shift's prior is nearly flat, so that no one arm is blamed when all of them fall short."""
NOT_MET = np.iinfo(np.int64).min


class Terms(NamedTuple):
    """Independent Gaussian beliefs."""

    means: Floats
    variances: Floats


class People(NamedTuple):
    """A posterior for each user, as `regression` describes. It is set up at their first visit."""

    vectors: Floats
    """Users x rank."""
    roots: Array
    periods: Ints
    """By user: the period that their posterior is for, or NOT_MET."""


class Learnt(NamedTuple):
    levels: Terms
    """By arm."""
    shift: Terms
    """Just one."""
    by_age: Floats
    """The evidence that `ages` keeps."""
    recent: Floats
    """3 x arms, for this period: the pulls, their sum less what the users added, and the levels
    as it began."""
    noise: Noise
    """As a multiple of what the tastes expect."""
    period: Ints
    """One number."""


class State(NamedTuple):
    learnt: Learnt
    people: People
    tastes: Tastes
    columns: Array
    """The arms' vectors as rank x arms, in single precision, which scores twice as fast."""
    ageing: Terms
    """By arm: what its age adds in this period."""
    encoder: Encoder
    scratch: Floats
    """3 x rank."""
    personal: Array
    """Scratch space by arm."""
    exploration: float
    inheritance: float


@inlined
def _meet(state: State, user: int) -> None:
    """Bring a user's posterior up to the present period. Doing everyone's would cost more."""
    (vectors, roots, periods), period = state.people, state.learnt.period[0]
    if periods[user] != period:
        is_new, precisions = periods[user] == NOT_MET, state.scratch[0]
        share = 0.0 if is_new else state.inheritance ** (period - periods[user])
        precisions[:] = 1 / state.tastes.variances[user]
        fade(vectors.T, roots, user, share, state.tastes.users[user], precisions, state.scratch[1:])
        periods[user] = period


@inlined
def _find_vector(state: State, user: int, context: Floats) -> None:
    """Write the user's vector to the first row of the scratch space."""
    vector, x = state.scratch[0], state.encoder.x
    if user == UNKNOWN_USER:
        encode(state.encoder, context)
    else:
        _meet(state, user)
    for j in range(len(vector)):
        is_known = user != UNKNOWN_USER
        vector[j] = (
            state.people.vectors[user, j]
            if is_known
            else predicted(state.tastes.from_context, j, x)
        )


@inlined
def score(state: State, request: Request, k: int, rng: Rng, scores: Floats) -> None:
    """It explores levels and ages, by an upper bound. Exploring a user's tastes did not pay."""
    levels, ageing, personal, columns = (
        state.learnt.levels,
        state.ageing,
        state.personal,
        state.columns,
    )
    _find_vector(state, request.user, request.context)
    personal[:] = 0
    for j in range(len(columns)):
        value = np.float32(state.scratch[0, j])
        for arm in range(len(personal)):
            personal[arm] += value * columns[j, arm]
    width = state.exploration * np.sqrt(noise_variance(state.learnt.noise))
    for arm in range(len(scores)):
        spread = np.sqrt(np.float32(levels.variances[arm] + ageing.variances[arm]))
        scores[arm] = levels.means[arm] + ageing.means[arm] + personal[arm] + width * spread


@inlined
def learn(state: State, user: int, context: Floats, arm: int, reward: float, rng: Rng) -> None:
    (levels, shift, _, recent, noise, _), (vectors, roots, _) = state.learnt, state.people
    _find_vector(state, user, context)
    x, usual = state.tastes.vectors[arm], levels.means[arm] + state.ageing.means[arm]
    target = reward - usual - shift.means[0]
    error = target - predicted(state.scratch.T, 0, x)
    recent[0, arm] += 1
    recent[1, arm] += usual + shift.means[0] + error
    variance = rest = state.tastes.noises[arm] + levels.variances[arm] + shift.variances[0]
    if user != UNKNOWN_USER:
        variance += deviation(roots, user, x) ** 2
        regress(vectors.T, roots, user, x, target, rest, state.scratch[1])
    _update(levels, arm, error, variance)
    _update(shift, 0, error, variance)
    add_error(noise, error**2 / variance)


@inlined
def _update(terms: Terms, at: int, error: float, variance: float) -> None:
    gain = terms.variances[at] / variance
    terms.means[at] += gain * error
    terms.variances[at] *= 1 - gain


@kernel
def _vectors(state: State, users: Ints, contexts: Floats) -> Floats:
    found = np.empty((len(users), len(state.columns)))
    for row, user in enumerate(users):
        _find_vector(state, user, contexts[row])
        found[row] = state.scratch[0]
    return found


class Collaborative(CompiledPolicy):
    """Learns items from the history, and each user from their own feedback."""

    exploration: float = Field(0.5, ge=0, description="The bound on a level, in deviations")
    inheritance: float = Field(
        0.95, ge=0, le=1, description="The share of evidence carried into the next period"
    )
    algorithm = Algorithm(score, learn)
    period_parameters = ("inheritance",)
    _state: State

    def check(self, problem: Problem) -> None:
        if (needed := problem.users * 2 * RANK * (RANK + 9)) > MAX_STATE_BYTES:
            raise InputError(
                f"a posterior for each user could take {needed / 2**30:.1f} GiB, over the limit of "
                f"{MAX_STATE_BYTES // 2**30} GiB; use fewer users"
            )

    def initial_state(self) -> State:
        return self._state_for(cold_tastes(self.problem))

    def _state_for(self, tastes: Tastes) -> State:
        problem, (users, rank) = self.problem, tastes.users.shape
        roots = np.zeros((users, rank * (rank + 1) // 2), np.float32)
        shift = Terms(np.zeros(1), np.full(1, tastes.noises.mean() / SHIFT_PULLS))
        of_ages = (ages.no_evidence(), np.outer([0.0, 0.0, 1.0], tastes.levels))
        return State(
            Learnt(_prior(tastes), shift, *of_ages, starting_at(1.0), np.zeros(1, np.int64)),
            People(np.zeros((users, rank)), roots, np.full(users, NOT_MET)),
            Tastes._make(map(np.ascontiguousarray, tastes)),
            columns=np.ascontiguousarray(tastes.vectors.T, np.float32),
            ageing=Terms(*np.zeros((2, problem.arms))),
            encoder=Encoder.of(problem.by_direction, problem.centre, problem.spread),
            scratch=np.zeros((3, rank)),
            personal=np.zeros(problem.arms, np.float32),
            exploration=self.exploration,
            inheritance=self.inheritance,
        )

    def learn_history(self, history: History) -> None:
        """Where the catalogue changes, levels and ages are learnt a period at a time."""
        tastes = learnt_tastes(self.problem)
        if history.periods is None:
            self._state, self._box = self._state_for(tastes), None
            return
        mean, pulls = history.arm_prior or (float(tastes.levels.mean()), COLD_PULLS)
        alike = np.ones(self.problem.arms)
        tastes = tastes._replace(
            levels=mean * alike, pulls=pulls * alike, noises=tastes.noises.mean() * alike
        )
        self._state, self._box = self._state_for(tastes), None
        self._state.learnt.period[0] = history.first_period
        replay(self, map(self._without_known_users, history))

    def _without_known_users(self, log: Log) -> Log:
        """A learnt context holds a user's history already, so it must not count twice."""
        if self.problem.learnt_contexts and log.period[0] < 0:
            log.user = np.full(len(log), UNKNOWN_USER)
        return log

    def next_period(self) -> None:
        levels, shift, by_age, (pulls, totals, began), _, period = self._state.learnt
        if (lifespans := self.problem.lifespans) and pulls.any():
            groups = age_groups(period - lifespans.arrivals)
            ages.add_period(by_age, groups, pulls, totals / pulls.clip(1) - began)
            shift.means[:] = shift.variances[:] = 0  # The ages account for it from now on.
        prior = _prior(self._state.tastes)
        kept, restored = (
            self.inheritance / levels.variances,
            (1 - self.inheritance) / prior.variances,
        )
        levels.means[:] = (kept * levels.means + restored * prior.means) / (kept + restored)
        levels.variances[:] = 1 / (kept + restored)
        pulls[:], totals[:], began[:], period[:] = 0, 0, levels.means, period + 1
        self._age()

    def _age(self) -> None:
        """Work out what each arm's age adds in the present period."""
        state, lifespans = self._state, self.problem.lifespans
        if lifespans and state.learnt.by_age.any():
            groups = age_groups(state.learnt.period - lifespans.arrivals)
            means, pulls = ages.profile(state.learnt.by_age, 0.0)
            state.ageing.means[:] = means[groups]
            state.ageing.variances[:] = state.tastes.noises / pulls[groups]

    def scores(self, contexts: Floats) -> Floats:
        return self.scores_for(np.full(len(contexts), UNKNOWN_USER), contexts)

    def scores_for(self, users: Ints, contexts: Floats) -> Floats:
        state, (levels, shift, *_) = self._state, self._state.learnt
        vectors = _vectors(state, np.array(users, np.int64), np.array(contexts, float, order="C"))
        return levels.means + shift.means + state.ageing.means + vectors @ state.tastes.vectors.T

    def learnt_state(self) -> Learnt:
        return self._state.learnt

    def evidence(self) -> dict[str, Array]:
        return super().snapshot()

    def snapshot(self) -> dict[str, Array]:
        """With the tastes, so that loading fits nothing, and only the users who have been met."""
        state = self._state
        met = np.flatnonzero(state.people.periods != NOT_MET)
        own = {f"tastes.{name}": array.copy() for name, array in state.tastes._asdict().items()}
        own |= {f"people.{name}": array[met] for name, array in state.people._asdict().items()}
        return super().snapshot() | own | {"people.met": met}

    def restore(self, snapshot: dict[str, Array]) -> None:
        rest = dict(snapshot)
        tastes = Tastes._make(rest.pop(f"tastes.{name}") for name in Tastes._fields)
        self._state, self._box, met = self._state_for(tastes), None, rest.pop("people.met")
        for name, array in self._state.people._asdict().items():
            array[met] = rest.pop(f"people.{name}")
        super().restore(rest)
        self._age()

    def take_over(self, trained: Self) -> None:
        """A new arm has the others' mean level, and the vector that its features predict."""
        tastes, known, features = (
            trained._state.tastes,
            trained.problem.arms,
            self.problem.arm_features,
        )
        added, inputs = (
            self.problem.arms - known,
            np.column_stack([np.ones(len(features)), features]),
        )
        predicted = inputs[known:] @ np.linalg.lstsq(inputs[:known], tastes.vectors)[0]
        tastes = tastes._replace(
            levels=np.append(tastes.levels, [trained._state.learnt.levels.means.mean()] * added),
            pulls=np.append(tastes.pulls, [min(COLD_PULLS, tastes.pulls.min())] * added),
            noises=with_mean(tastes.noises, added),
            vectors=np.vstack([tastes.vectors, predicted]),
        )
        self._state, self._box = self._state_for(tastes), None
        snapshot = trained.snapshot()
        people = {name: snapshot.pop(name) for name in list(snapshot) if name.startswith("people.")}
        self.restore(self.extended(snapshot) | people)

    def random_share(self) -> float:
        return 0.0

    def seconds_per_step(self, problem: Problem) -> float:
        return 3e-6 + 6e-9 * problem.arms


def _prior(tastes: Tastes) -> Terms:
    """Of the levels."""
    return Terms(tastes.levels.copy(), tastes.noises / tastes.pulls)
