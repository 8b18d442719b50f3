"""One module for each rule. docs/extending.md says how to write one.

A stage that takes each scene alone has a function `make`, from records and settings to a record. A stage that takes
many scenes together has a function `run`, which is given its job.
"""
