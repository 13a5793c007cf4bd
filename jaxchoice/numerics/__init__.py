"""Array functions that know no choice model."""
