"""Models that are short enough to read as documentation. Each module defines `problem`."""
