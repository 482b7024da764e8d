"""The public classes: parameters, validation and fitted attributes."""
