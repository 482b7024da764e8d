"""Exact and approximate neighbours, from dense products between tiles of rows."""
