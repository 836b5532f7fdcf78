"""The checks that stand between a method's claim and the user."""
