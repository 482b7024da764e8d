"""Functions from row sources to frozen result records."""
