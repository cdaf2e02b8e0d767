"""Payload formats: each turns bytes into plain data that can be changed, and that data back into bytes.

`known.Formats` tries them in order. `base` is the public interface for plug-ins. This package may import
`kreplay.storage`, `kreplay.infra` and `kreplay.model`.
"""
