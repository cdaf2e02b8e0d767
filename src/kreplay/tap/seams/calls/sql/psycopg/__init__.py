"""psycopg 3, sync and async. In replay, its own code adapts parameters, loads rows and nests transactions."""
