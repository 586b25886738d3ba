"""The one exception that callers need to know."""


class DynctxError(Exception):
    """Something the user or the model can mend. The message says what happened and what to do."""
