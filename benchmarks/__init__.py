"""Speed and memory targets, measured against the peers."""
