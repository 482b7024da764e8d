"""Row sources, frames and validation."""
