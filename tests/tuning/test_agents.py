from pathlib import Path

import numpy as np
import pytest
import torch

import recbandit
from recbandit import InputError, Log, Problem
from recbandit_tuning.agents import learners
from recbandit_tuning.agents.agent import Experience
from recbandit_tuning.policies.policy import begin
from recbandit_tuning.registry import make_policy

AGENTS = ["a2c", "dqn", "ppo"]


def experience(agent, env, count=64):
    rng = np.random.default_rng(0)
    open_arms = np.tile(np.arange(20) != 3, (count, 1))
    inputs = agent.encode(env.contexts[:count])
    arms, rewards = rng.integers(4, 20, count), rng.normal(size=count).astype("f")
    return Experience(inputs, arms, rewards, open_arms, np.zeros(count, int))


def gradient(trainer, columns):
    (flat,) = trainer.gradients(columns).values()
    return flat.numpy().copy()


def test_a2cs_gradient_is_ppos_on_raw_advantages(films):
    agent = begin(make_policy("a2c", {}), Problem.of(films, 100), 0)
    agent.weights += np.random.default_rng(1).normal(0, 0.1, len(agent.weights)).astype("f")
    fresh = experience(agent, films)
    logits = agent._log_chances(fresh.inputs, fresh.open_arms)
    taken = {"action_dist_inputs": logits, "action_logp": logits[np.arange(64), fresh.arms]}
    arguments = (agent._networks, agent.weights, 1e-3, 0.05, False)
    columns = agent.choices(fresh) | agent.targets(fresh)
    ours = gradient(learners.a2c(*arguments), columns)
    stock = learners.ppo(*arguments)
    assert type(stock.learner).__name__ == "PPOTorchLearner"
    assert np.abs(ours).max() > 0.01
    np.testing.assert_allclose(ours, gradient(stock, columns | taken), atol=1e-5)


@pytest.mark.parametrize("name", ["a2c", "ppo"])
def test_a_slate_at_once_has_the_gradient_of_its_rows(films, name):
    """Some slates are cut short, one lacks its first row, and one uses up the open arms."""
    rng, sizes = np.random.default_rng(0), [4, 1, 3, 4, 2, 4]
    steps = np.arange(6).repeat(sizes)
    arms = np.concatenate([rng.permutation(20)[:size] for size in sizes])
    positions = np.concatenate([np.arange(size) for size in sizes]) + (steps == 2)
    open_arms = rng.random((6, 20)) < [[0.7]] * np.array([[1]] * 5 + [[0]])
    open_arms[steps, arms] = True
    columns = {"step": steps, "position": positions, "open_arms": open_arms[steps]}
    log = Log.of(arms, rng.uniform(1, 5, len(arms)), films.contexts[steps], **columns)
    found = []
    for slate in (1, 4):
        agent = begin(make_policy(name, {}), Problem.of(films, 100, slate), 0)
        agent.weights += np.random.default_rng(1).normal(0, 0.3, len(agent.weights)).astype("f")
        agent.learn(log)
        fresh = agent._gathered()._replace(rewards=log.reward.astype("f"))
        batch = agent.choices(fresh) | agent.targets(fresh)
        taken = agent.trainer().log_chances(batch)
        batch |= {"action_logp": taken + 0.1, "action_dist_inputs": np.zeros((len(arms), 2), "f")}
        found.append((len(batch["obs"]), taken, gradient(agent.trainer(), batch)))
    (rows, *by_row), (slates, *by_slate) = found
    assert (rows, slates) == (18, 6) and np.abs(by_row[1]).max() > 0.1
    for ours, expected in zip(by_slate, by_row, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_dqn_takes_the_steps_that_plain_torch_takes(films):
    agent = begin(make_policy("dqn", {"depth": 1, "width": 8}), Problem.of(films, 100), 0)
    network = torch.nn.Sequential(torch.nn.Linear(18, 8), torch.nn.ReLU(), torch.nn.Linear(8, 20))
    for parameter, piece in zip(network.parameters(), agent._pieces, strict=True):
        parameter.data = torch.tensor(piece.reshape(parameter.shape[::-1]).T.copy())
    optimiser = torch.optim.Adam(network.parameters(), agent.learning_rate)
    inputs, arms, rewards, *_ = experience(agent, films)
    ones = np.ones(64, "f")
    for _ in range(5):
        agent.train(
            obs=inputs, actions=arms, rewards=rewards, terminateds=ones, n_step=ones, weights=ones
        )
        optimiser.zero_grad()
        chosen = network(torch.tensor(inputs))[np.arange(64), arms]
        torch.nn.functional.huber_loss(chosen, torch.tensor(rewards)).backward()
        optimiser.step()
    np.testing.assert_allclose(
        agent.forward(inputs), network(torch.tensor(inputs)).detach(), atol=1e-4
    )


@pytest.mark.parametrize("name", AGENTS)
def test_the_default_preset_learns_to_personalise(films, name):
    result = recbandit.run(films, name, steps=20_001, seeds=1)
    assert result.curve_steps[-1] == 20_001
    assert result.final_reward > (films.facts["best_arm"] + films.facts["oracle"]) / 2


@pytest.mark.parametrize("name", AGENTS)
def test_the_papers_preset_can_be_overridden(films, name):
    result = recbandit.run(films, name, steps=2100, seeds=1, preset="paper", learning_rate=1e-2)
    assert result.configuration["batch_size"] == {"a2c": 5, "dqn": 4, "ppo": 2048}[name]
    assert result.configuration["learning_rate"] == 1e-2
    assert result.trained.policy.steps_learnt >= 2048


def test_delayed_feedback_does_not_depend_on_blocks(films, monkeypatch):
    def regret():
        return recbandit.run(films, "a2c", steps=6000, seeds=1, update_every=1000).regret

    expected = regret()
    monkeypatch.setattr("recbandit_envs.world.traffic.BLOCK_CELLS", 700 * 18)
    assert regret() == expected


def test_feedback_short_of_a_batch_survives_saving(films):
    recbandit.run(films, "ppo", steps=400, seeds=1).trained.save("agent")
    agent = recbandit.load_policy("agent").policy
    for context in films.contexts[:112]:
        agent.update(context, agent.select(context), 3.0)
    assert agent.steps_learnt == 512


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_divergence_is_an_error(films):
    with pytest.raises(FloatingPointError, match="diverged"):
        recbandit.run(films, "dqn", steps=5000, seeds=1, learning_rate=1e30)


@pytest.mark.parametrize(
    ("place", "algorithm", "runners"),
    [("films", "PPO", 1), ("genres", "DQN", 0), ("films", "APPO", 0), ("genres", "IMPALA", 0)],
)
def test_stock_algorithms_report_the_same_metrics(ray_cluster, request, place, algorithm, runners):
    env = request.getfixturevalue(place)
    settings = {"algorithm": algorithm, "env_runners": runners, "batch_size": 256}
    litter = list(Path.home().glob("ray_results/*"))
    result = recbandit.run(env, "rllib", steps=1100, seeds=1, **settings)
    assert list(Path.home().glob("ray_results/*")) == litter
    assert result.curve_steps[-1] == 1100
    assert result.mean_reward + result.regret / 1100 == pytest.approx(env.facts["oracle"], abs=0.1)
    with pytest.raises(InputError, match="update_every must be 1"):
        recbandit.run(env, "rllib", update_every=10)


@pytest.mark.parametrize("name", [*AGENTS, "rllib"])
def test_networks_past_the_limits_are_refused_before_they_are_made(films, name):
    with pytest.raises(recbandit.InputError, match="weights, and the limit is 20,000,000"):
        recbandit.run(films, name, width=4096, depth=16)
    with pytest.raises(recbandit.InputError, match="activations, and the limit is"):
        recbandit.run(films, name, width=600, depth=16, batch_size=2**16)
