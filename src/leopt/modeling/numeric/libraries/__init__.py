"""One module for each modeling library. Each is imported only for a model of its own library."""
