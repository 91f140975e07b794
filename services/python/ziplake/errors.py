"""What can go wrong, named by what the caller can do about it."""


class Error(Exception):
    """Any failure of ziplake."""


class InvalidInputError(Error, ValueError):
    """The request or its input is wrong. Nothing was committed."""


class NotFoundError(Error, LookupError):
    """There is no such warehouse or table."""


class ConflictError(Error):
    """Other writers kept getting there first. Nothing was committed."""


class UnavailableError(Error):
    """The store or the catalog failed. Try again later."""


class CorruptError(Error):
    """A file is damaged or missing. `ziplake verify TABLE` says how to fix it."""


class ForkError(Error, RuntimeError):
    """The process was forked after a warehouse was opened, and has lost ziplake's threads."""


class InputWarning(UserWarning):
    """An ingest went through, but may not have done what was meant."""
