"""PyMySQL. Rows are stored as the Python values that it made of them; its cursor classes work on top unchanged."""
