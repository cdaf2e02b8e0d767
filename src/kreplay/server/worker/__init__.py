"""The replay consumer: answers triggers with results, and finds runs that were lost."""
