"""The one error that users are meant to see."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

DOWNLOAD_AGAIN = "Download or export it again."


class InputError(Exception):
    """A file or setting is at fault. The message names it and the remedy."""


@contextmanager
def reading(source: object, remedy: str = DOWNLOAD_AGAIN) -> Iterator[None]:
    """Blame `source` for whatever a parser raises; third-party ones raise nearly every kind."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"Cannot read {source}: {str(error).rstrip('.') or type(error).__name__}. {remedy}") from error


def some(names: Sequence[object], limit: int = 5) -> str:
    """The first few of `names`, for a message."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + more


def option(key: str) -> str:
    """A dataset's setting that the commands take too, by both its names."""
    return f"--{key.partition('.')[2].replace('_', '-')} (for a dataset, `{key}`)"
