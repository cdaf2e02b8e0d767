"""Seams for Python itself: clocks, randomness, the environment, files, processes and failures."""
