"""The environments' public ids, in Gymnasium and in RLlib."""

from typing import Any

import gymnasium

IDS: dict[str, dict[str, Any]] = {
    "RecBandit-v0": {},
    "MovieLens25M-v0": {"path": "ml-25m", "reward": "cosine"},
    "IMDb-v0": {"path": "imdb"},
    "MovieLens1MGenres-v0": {
        "path": "ml-1m",
        "task": "genres",
        "reward": "observed",
        "first_period": 1980,
        "last_period": 2000,
    },
}


def register_with_gymnasium() -> None:
    for name, arguments in IDS.items():
        gymnasium.register(
            name,
            entry_point="recbandit_envs.gym:BanditEnv",
            vector_entry_point="recbandit_envs.gym:BanditVectorEnv",
            kwargs=arguments,
            # These wrappers would cost more than a step does. The tests run `check_env`.
            disable_env_checker=True,
            order_enforce=False,
        )


def register_with_rllib() -> None:
    """Make the bare ids, such as `RecBandit-v0`, known to RLlib on every worker."""
    from ray.tune.registry import register_env

    for name in IDS:

        def create(config: dict[str, Any], name: str = f"recbandit_envs:{name}") -> Any:
            if "num_envs" in config:
                return gymnasium.make_vec(name, **config)
            # RLlib's seed is its runner's index plus the environment's, so two would share users.
            return gymnasium.make(name, **config, stream=getattr(config, "worker_index", 0))

        register_env(name, create)
