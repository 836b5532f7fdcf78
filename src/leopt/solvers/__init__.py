"""Methods that solve and evaluate two-stage programs. They know nothing of learning."""
