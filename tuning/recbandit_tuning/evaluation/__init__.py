"""Judging a policy: the evaluators, the loop that they run, and statistics over seeds."""
