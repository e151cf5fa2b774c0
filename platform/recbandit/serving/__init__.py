"""Using a trained policy: loading it, and recommending to known users and new ones."""
