"""What every layer shares: what a policy may know and is told, storage, and errors."""
