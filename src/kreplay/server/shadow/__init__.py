"""`kreplay shadow`: tries a candidate build on a service's real traffic, without producing anything.

- On live traffic: `rounds.py` follows the journal, `findings.py` adds up, and `exporter.py` serves metrics.
- On the archive: `tasks.py` divides the segments and plays them, `counting.py` judges one, `tally.py` merges the
  results, and `reports.py` makes the report. `group.py` hands the tasks to workers instead of this machine's cores.

May import `server.jobs`, and the packages below `server`.
"""
