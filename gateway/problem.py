"""Faults that are the operator's to fix."""


class OperatorError(Exception):
    """Its text names the cause and the fix, and is shown with no traceback."""
