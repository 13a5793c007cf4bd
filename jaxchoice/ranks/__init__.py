"""Rank distributions of choice models."""
