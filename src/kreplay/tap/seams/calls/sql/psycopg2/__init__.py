"""psycopg2. Its C types cannot be patched, so other classes take their names, and `psycopg2.extras` builds on those.

A result is stored as the server sent it, in the same record as for psycopg 3.
"""
