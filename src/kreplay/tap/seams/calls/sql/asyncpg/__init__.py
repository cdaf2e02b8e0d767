"""asyncpg, at its protocol object. Pools, transactions, prepared statements and cursors work on top unchanged."""
