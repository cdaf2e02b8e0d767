"""Python values as JSON data and back, for snapshots and for the requests and answers of calls.

Values that JSON has stay as they are. Any other value becomes an object with one key that starts with `$`, such as
`{"$decimal": "1.50"}`. Nothing is pickled: decoding builds only the build's own classes, exceptions, and the
types listed in `leaves` and `shapes`, and it calls no constructor of the build.
"""
