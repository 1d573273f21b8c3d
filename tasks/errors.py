"""The errors that users see without a traceback."""


class UserError(Exception):
    """A mistake in usage, settings or input. The message names the file, row or key, and the remedy."""


class RunFailed(Exception):
    """A run that could publish no forecast. The message says why."""
