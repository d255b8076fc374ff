class Error(RuntimeError):
    """A program did not compile or failed as it ran. The text is TDL's own message."""

    __module__ = "tdl"


class ArgumentError(Error, TypeError, ValueError):
    """An argument is missing, or has the wrong structure, element type or shape. Nothing has run."""

    __module__ = "tdl"
