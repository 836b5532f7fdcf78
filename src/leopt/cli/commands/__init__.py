"""One file a command.

`leopt --help` imports them all, so they import the numerical libraries only inside their functions.
"""
