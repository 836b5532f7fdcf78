"""The extensive form of a multistage model: the whole tree as one program."""
