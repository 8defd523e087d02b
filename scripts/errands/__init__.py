"""Sets of tools, with model-written things that a caller says and the call that each should lead to.

In `CASES`, a call is a dict, `ASKS` means that a required argument was not given, and None that no tool is wanted.
`hotel` and `office` were used least in tuning, so they are the ones to quote.
"""

ASKS = "a question"


def call(tool, /, **arguments):
    return {"name": tool.__name__} | {name: _as_json(value) for name, value in arguments.items()}


def _as_json(value):
    """Calls are compared as text, in which 5.0 is not 5."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
