"""The one error that users see without a traceback."""


class UserError(Exception):
    """A mistake in usage, settings or input. The message names the file, row or key, and the remedy."""
