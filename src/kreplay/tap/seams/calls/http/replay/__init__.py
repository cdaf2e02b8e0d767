"""Replays HTTP calls. `answers.py` finds the recorded answer; each other module hands it to one library."""
