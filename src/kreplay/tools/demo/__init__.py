"""`kreplay demo`: the ledger's incident, on real parts that all run on this machine."""
