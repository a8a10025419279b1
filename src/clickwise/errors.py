"""The errors that a user can fix. Each message names the cause, the place and the fix."""

import importlib
import warnings
from collections.abc import Iterable
from types import ModuleType


class ClickwiseError(Exception):
    """Base of every error that clickwise raises on purpose. The command line exits 2 on it."""


class InputError(ClickwiseError, ValueError):
    """A file, table or setting cannot be used as given."""


class LimitError(InputError):
    """Input is past a stated limit of size, nesting or rate."""


class ModelFileError(InputError):
    """A model file is damaged, or is of a format that this release does not know."""


class NotFittedError(ClickwiseError):
    """A model was used before `fit`."""


class MissingExtraError(ClickwiseError):
    """A feature needs packages that are not installed."""


class InputWarning(UserWarning):
    """Part of a table beside the log was left out, or matches nothing. The command line prints these."""


def warn_input(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)


def check_choice(what: str, value: str, choices: Iterable[str]) -> str:
    """Return `value` if it is one of `choices`; otherwise raise an error that lists them."""
    known = list(choices)
    if value not in known:
        raise InputError(f"Unknown {what} {value!r}. Choose one of: {', '.join(known)}.")
    return value


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a package that only an extra installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, which comes with the '{extra}' extra. "
            f"In a clone of clickwise, run: pip install '.[{extra}]'"
        ) from error
