"""Secrets are in files. Each is named by its path, or as a systemd credential."""

import os
from pathlib import Path

from streamfesn.errors import InputError


def credential(name: str) -> str | None:
    """The path of the systemd credential `name`, if the service was given one."""
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    return str(Path(folder, name)) if folder and Path(folder, name).exists() else None


def read_password(setting: str, file: str) -> str:
    try:
        return Path(credential(file) or file).read_text("utf-8-sig").rstrip("\n")
    except OSError as error:
        raise InputError(f"`{setting}` cannot be read: {error.strerror}") from error
    except UnicodeError:
        raise InputError(f"`{setting}` is not UTF-8 text") from None
