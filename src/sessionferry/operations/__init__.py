"""Everything that changes a store. Each kind of operation is a package; running, guarding and undoing are shared.

A kind's package has a `Request` that makes its plan and verifies the result, and an `undoing` module that says how
such an operation is reversed.
"""
