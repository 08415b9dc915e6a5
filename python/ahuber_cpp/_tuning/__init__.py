"""Choices among whole fits."""
