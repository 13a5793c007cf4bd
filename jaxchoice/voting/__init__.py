"""Voting rules and elections, for any choice model."""
