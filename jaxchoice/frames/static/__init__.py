"""Models with constant parameters on a table: their options, their fit and their result."""
