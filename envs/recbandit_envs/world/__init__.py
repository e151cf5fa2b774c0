"""The simulated world: the hidden rewards, the users who visit, and the rules of a visit."""
