"""Progress goes to a callback, or to a bar such as tqdm's."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias


class Bar(Protocol):
    n: Any
    total: Any

    def update(self, n: Any, /) -> object: ...


Progress: TypeAlias = Callable[[int, int], object] | Bar | None


def reporter(progress: Progress) -> Callable[[int, int], bool] | None:
    """A function of what is done and the total, which gives False if the work should stop."""
    if progress is None:
        return None
    if callable(progress):
        return lambda done, total: progress(done, total) is not False

    def update(done: int, total: int) -> bool:
        progress.total = total
        progress.update(done - progress.n)
        return True

    return update
