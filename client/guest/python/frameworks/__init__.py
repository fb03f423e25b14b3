"""NAME.py adapts the package NAME.

Its ADAPTERS has a function for each module of the package that it wants, which is given that module
once it has run.
"""
