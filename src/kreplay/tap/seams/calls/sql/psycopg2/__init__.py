"""psycopg2. Its C types cannot be patched, so other classes take their names before `psycopg2.extras` derives from them.

A result is stored as the server sent it, in the same record as for psycopg 3.
"""
