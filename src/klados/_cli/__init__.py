"""The command `klados`."""
