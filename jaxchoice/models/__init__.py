"""Choice models: anything that gives best-choice probabilities on subsets."""
