"""Saving and loading policies, with the code of those that users write."""
