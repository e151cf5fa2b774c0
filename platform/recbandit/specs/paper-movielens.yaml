# Figure 2 of "Simulated Contextual Bandits for Personalization Tasks from Recommendation
# Datasets": its three agents on MovieLens 25M, beside our own preset and a linear bandit.
name: paper-movielens
environments:
  movielens:
    source: ml-25m
    reward: cosine
steps: 100000
seeds: 5
policies:
  - {name: a2c, preset: paper, label: a2c-paper}
  - {name: dqn, preset: paper, label: dqn-paper}
  - {name: ppo, preset: paper, label: ppo-paper}
  - {name: a2c}
  - {name: dqn}
  - {name: ppo}
  - {name: lints, model: shared}
