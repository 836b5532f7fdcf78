"""The user's history: its tables, times and features."""
