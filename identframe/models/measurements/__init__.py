"""Noise, data and their likelihood."""
