"""The exact method for simple recourse."""
