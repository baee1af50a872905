"""Experiments: lists of independent runs, and what is made of their results."""
