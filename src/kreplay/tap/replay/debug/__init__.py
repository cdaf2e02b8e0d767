"""Looks into a running replay: pdb (`console`), an editor's debugger (`editor`), and the state at a step (`listing`).

This package may import the standard library, `tap.core` and the rest of `tap.replay`. Only `host.py` imports it.
"""
