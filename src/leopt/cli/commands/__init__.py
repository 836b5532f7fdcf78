"""Each command's arguments and help. Its work is `run`, in the module of the same name one level up."""
