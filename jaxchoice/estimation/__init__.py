"""Maximum likelihood for static models. Kernels are compiled, and the search runs on the host, in float64."""
