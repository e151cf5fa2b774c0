# Both papers' environments, on synthetic ratings. It needs no download.
name: demo
environments:
  genres:                   # Which genre to show, as tastes drift from year to year.
    source: sample
    task: genres
  films:                    # Which film to show to each user.
    source: sample
    arms: 100
steps: 20000
seeds: 5
policies:
  - name: thompson          # The first policy is the baseline. On films, popular joins too.
  - name: its
    environments: [genres]
    inherit: [mean, evidence]         # A list is a grid.
    inheritance: [0.1, 0.5, 0.9]
  - name: adaptive-its
    environments: [genres]
  - name: lints
    environments: [films]
  - name: ppo
    environments: [films]
    learning_rate: [1e-3, 1e-2]
