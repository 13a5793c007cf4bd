"""One Gaussian prior times one batch of probit observations."""
