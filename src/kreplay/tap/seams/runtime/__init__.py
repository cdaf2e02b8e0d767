"""Seams for Python itself: clocks, randomness, the environment, files, processes, sockets and uncaught exceptions.

They import only `core` and each other, and see the recorder and the player through `core.interfaces`.
"""
