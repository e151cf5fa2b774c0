"""The class that policies extend, and the built-in bandits."""
