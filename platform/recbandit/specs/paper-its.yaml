# Figures 1-4 of "Inheriting Thompson Sampling for Movie Recommendation", then a sweep over the
# inheritance proportion, and the baselines that a fair study needs.
name: paper-its
environments:
  genres:
    source: ml-1m
    task: genres
    reward: observed
    periods: release-year
    first_period: 1980
    last_period: 2000
steps: [3000, 5000, 10000, 20000]
seeds: 100
fresh_seeds: 100
policies:
  - name: thompson
  - name: its
    inheritance: 0.3
  - name: its
    label: its-tuned
    inheritance: [0.1, 0.3, 0.5, 0.7, 0.9]
  - name: its
    label: its-evidence
    inherit: evidence
    inheritance: [0.1, 0.3, 0.5, 0.7, 0.9, 1.0]
  - name: epsilon-greedy
    label: greedy
    epsilon: 0
  - name: thompson
    label: thompson-tuned
    reward_range: [0.25, 0.5, 0.75, 1.0, 1.5, 2.0]
  - name: discounted-thompson
    discount: [0.99, 0.999, 0.9999]
    reward_range: [0.5, 1.0, 4.0]
  - name: adaptive-its
