"""The journal: the recent records of each run, in a folder or in Redis, and the cutting of fixtures from them."""
