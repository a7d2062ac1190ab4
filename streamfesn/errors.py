"""The errors that users see as one line, without a traceback."""


class InputError(ValueError):
    """A file, message or setting cannot be used. The text names the cause, and the fix if there is one."""


class StoreError(RuntimeError):
    """Stored state is damaged, in use, or of a later release."""
