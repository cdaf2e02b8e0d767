"""`kreplay shadow`: tries a candidate build on a service's live traffic, without producing anything.

May import the packages below `server`, and nothing else in `server`.
"""
