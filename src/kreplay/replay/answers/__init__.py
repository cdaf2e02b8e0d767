"""Answers that a user supplies for calls that a fix makes and the recording lacks.

`unanswered` finds such a call and the nearest recorded one, `stubs` drafts an entry for it, `file` reads and extends
the answers file, and `forms` turns an entry into what a seam would have recorded. This package may import
`kreplay.model`, `kreplay.infra` and `kreplay.tap.core`.
"""
