"""From a modeling language to a `Problem`."""
