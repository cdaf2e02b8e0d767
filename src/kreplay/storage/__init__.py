"""Where recordings are kept: the journal, the object store, their encryption, and reading them back."""
