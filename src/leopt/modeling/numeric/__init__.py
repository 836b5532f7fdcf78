"""Models whose data are plain numbers, in any modeling library: `from_models` and `from_builder`."""
