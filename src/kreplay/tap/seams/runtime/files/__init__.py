"""The seam for `open`: files that the service reads from outside its build. In replay it also catches every write.

It imports only `core`.
"""
