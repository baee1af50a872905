"""Predictions over HTTP. Needs the `serve` extra."""
