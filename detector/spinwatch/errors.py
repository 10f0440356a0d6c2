"""Errors that are the user's to mend. Their messages name the cause and the next step."""


class UserError(Exception):
    """Bad usage or input. The command line prints it on one line and exits with 2."""


class SettingsError(UserError, ValueError):
    """An unknown setting or a bad value."""


class StoreError(UserError):
    """The store cannot be reached, read or written, at least for now."""


class LaterStoreError(StoreError):
    """The store is from a later release, and is left as it is."""


class GuardError(UserError, RuntimeError):
    """A guard cannot see the run, so it cannot bound it."""
