import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import recbandit
from recbandit import InputError
from recbandit_tuning.contract import environments

ID = "recbandit_envs:RecBandit-v0"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["films", "genres"])
def test_gymnasiums_checker_passes(name, request):
    request.getfixturevalue(name).save("kept")
    check_env(gymnasium.make(ID, path="kept").unwrapped)


def test_the_papers_ids_carry_their_options(ratings):
    env = gymnasium.make("recbandit_envs:MovieLens1MGenres-v0", path=ratings, last_period=1984)
    assert env.observation_space.shape == (5,)
    assert gymnasium.spec("IMDb-v0").kwargs == {"path": "imdb"}


def test_a_contextual_step_pays_the_observed_users_reward(films):
    env = gymnasium.make(ID, path=films)
    observation, _ = env.reset(seed=0)
    for arm in list(range(20)) * 250:
        user = np.abs(films.contexts - observation).sum(axis=1).argmin()
        _, reward, terminated, truncated, _ = env.step(arm)
        assert (reward, terminated, truncated) == (
            films.expected_rewards([user])[0, arm],
            True,
            False,
        )
        observation, _ = env.reset()
    with pytest.raises(InputError, match="not in Discrete"):
        env.step(-1)


def test_a_genre_episode_is_the_whole_horizon_and_closed_arms_pay_least(genres):
    env = gymnasium.make(ID, path=genres, horizon=100)
    observation, info = env.reset(seed=0)
    periods, terminated = [], False
    while not terminated:
        periods.append(observation.argmax())
        np.testing.assert_array_equal(info["action_mask"], genres.open_arms[periods[-1]])
        closed = not info["action_mask"].all()
        observation, reward, terminated, _, info = env.step(info["action_mask"].argmin())
        assert reward == 0.5 or not closed
    assert len(periods) == 100
    assert set(np.bincount(periods)) == {4, 5}


def test_each_users_closed_arms_are_masked_and_pay_least_in_every_period():
    built = environments()["contexts, periods and each user's closed arms"]
    built.save("kept")
    single = gymnasium.make(ID, path="kept", horizon=100)
    vector = gymnasium.make_vec(ID, 1, path="kept", horizon=100)
    single.reset(seed=0), vector.reset(seed=0)
    for step in range(250):
        (observation, info), (_, infos) = single.reset(), vector.reset()
        user = np.abs(built.contexts - observation).sum(axis=1).argmin()
        is_open = built.open_arms[step % 100 // 25].copy()
        is_open &= np.isin(range(6), built.held_out.items[built.held_out.users == user])
        assert info["action_mask"].tolist() == infos["action_mask"][0].tolist() == is_open.tolist()
        arm = step % 6
        expected = built.expected_rewards([user])[0, arm] if is_open[arm] else 1
        assert single.step(arm)[1] == vector.step([arm])[1][0] == expected


def test_the_vector_env_meets_the_single_ones_users_and_resets_on_the_next_step(films):
    single, vector = gymnasium.make(ID, path=films), gymnasium.make_vec(ID, 700, path=films)
    observations, _ = vector.reset(seed=3)
    single.reset(seed=3)
    for _ in range(8):
        arms = np.arange(700) % 20
        expected = [(single.step(arm)[1], single.reset())[0] for arm in arms]
        _, rewards, terminated, _, _ = vector.step(arms)
        assert terminated.all()
        np.testing.assert_array_equal(rewards, expected)
        observations, rewards, terminated, _, _ = vector.step(arms)
        assert observations in vector.observation_space
        assert not (terminated.any() or rewards.any())


@pytest.mark.parametrize(("name", "mode"), [(ID, "sync"), ("RecBandit-v0", "vector_entry_point")])
def test_stock_rllib_trains_by_the_registered_name(ray_cluster, films, name, mode):
    from ray.rllib.algorithms.ppo import PPOConfig

    recbandit.register_with_rllib()
    films.save("kept")
    algorithm = (
        PPOConfig()
        .environment(name, env_config={"path": "kept"})
        .env_runners(num_env_runners=0, num_envs_per_env_runner=32, gym_env_vectorize_mode=mode)
        .training(lr=3e-3, train_batch_size_per_learner=512, minibatch_size=256, num_epochs=5)
        .debugging(seed=0)
        .build_algo()
    )
    results = [algorithm.train()["env_runners"] for _ in range(6)]
    algorithm.stop()
    assert results[0]["num_episodes"] >= 512
    assert results[-1]["episode_return_mean"] > films.facts["random"] + 0.3


@pytest.mark.parametrize(("name", "mode"), [(ID, "vector_entry_point"), ("RecBandit-v0", "sync")])
def test_rllibs_runners_meet_users_of_their_own(ray_cluster, films, name, mode):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

    recbandit.register_with_rllib()
    config = PPOConfig().environment(name, env_config={"path": films}).debugging(seed=0)
    config.env_runners(num_env_runners=2, num_envs_per_env_runner=2, gym_env_vectorize_mode=mode)
    runners = (SingleAgentEnvRunner(config=config, worker_index=index) for index in (1, 2))
    episodes = [each for runner in runners for each in runner.sample(num_timesteps=20)]
    met = {episode.observations[0].tobytes() for episode in episodes}
    assert len(episodes) >= 40
    assert len(met) > 0.85 * len(episodes)  # Two streams that were the same would give 0.75.
