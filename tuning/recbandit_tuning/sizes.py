"""The size of a run. This imports nothing, so that `--help` can show it at once."""

DEFAULT_STEPS = 100_000
DEFAULT_SEEDS = 10
MAX_STEPS = 10**10
MAX_SEEDS = 100_000
MAX_UPDATE_EVERY = 10**7
