"""Files that are replaced all at once."""

import contextlib
import os
import shutil


def write_atomically(target: str | os.PathLike[str], contents: bytes) -> None:
    if os.path.exists(target) and not os.path.isfile(target):  # A pipe or a device must not be replaced.
        with open(target, "wb") as file:
            file.write(contents)
        return
    path = os.path.realpath(target)
    partial = f"{path}.{os.urandom(4).hex()}.partial"
    try:
        with open(partial, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, partial)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())  # Or a crash could leave the new name on an empty file.
        os.replace(partial, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)
