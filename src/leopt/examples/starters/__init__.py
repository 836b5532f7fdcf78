"""Model files that `leopt new` copies for users to edit, each with generated tables to try it on."""
