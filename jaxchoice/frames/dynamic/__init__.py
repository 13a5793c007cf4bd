"""The dynamic probit on a table: its default model, its fit and its result."""
