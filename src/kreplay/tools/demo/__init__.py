"""`kreplay demo`: takes the example ledger service from a crash to a verified fix, with real processes on this machine.

Start at `scenario.py`. May import the packages below `tools`.
"""
