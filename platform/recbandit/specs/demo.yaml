# Which film to show each user, as films come and go. The data is synthetic, and needs no download.
name: demo
environments:
  releases:
    source: sample-releases
    periods: rating-month
    first_period: 2002-01   # The year before is the history.
    lifetime: 12
steps: 10000
seeds: 3
fresh_seeds: 30
policies:
  - name: popular           # The first policy is the baseline.
  - name: newest
  - name: adaptive-its
  - name: collaborative
    inheritance: [0.1, 0.5, 0.9, 1.0]   # A list is a grid.
  - name: a2c
    learning_rate: [1e-3, 1e-2, 1e-1]
