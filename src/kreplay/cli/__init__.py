"""The command line. Each command is one module, which parses options, calls the package that does the work, and prints.

A command's module is imported only when that command runs. May import any other part of kreplay.
"""
