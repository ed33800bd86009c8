"""The errors that a user can fix. Each has the exit code that the command line returns."""

from typing import Any

from nbdask.escaping import escape_control_characters


class NbdaskError(Exception):
    """Base of all errors that nbdask raises deliberately."""

    exit_code = 1

    def __str__(self) -> str:
        """Escape control characters in the message, as a traceback prints it to a terminal."""
        return escape_control_characters(super().__str__())


class OptionError(NbdaskError, ValueError):
    """An option or a config file is invalid."""

    exit_code = 2


class InputError(NbdaskError, ValueError):
    """An input or a model is invalid or missing."""

    exit_code = 3


class NoModelError(InputError):
    """There is no model in the directory."""


class GateError(NbdaskError):
    """A quality gate failed, so nothing was published. `result` has `gate`, and the metrics."""

    exit_code = 4

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class UnavailableError(NbdaskError):
    """The cluster, the storage or a lock is not available. A retry may succeed."""

    exit_code = 75
