"""Runs Weft and its peers in alternating turns, and reports the figures and their ratios."""
