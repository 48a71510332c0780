"""Progress bars. They show only on a terminal, and only once the work has taken a while."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from sdfg.passes.pipeline import FUSION, PLAIN, stage_finished

DELAY = 0.5  # seconds
STAGES = len(PLAIN) + len(FUSION) + 4  # also specialising, scheduling, emitting and machine code


def bar(what: str, total: int, **options: Any) -> "tqdm[Any]":
    return tqdm(desc=what, total=total, delay=DELAY, leave=False, disable=None, **options)


@contextmanager
def compiling() -> Iterator[None]:
    with bar("compiling", STAGES, bar_format="{l_bar}{bar}| {elapsed}{postfix}", miniters=1) as shown:

        def advance(stage: str) -> None:
            shown.set_postfix_str(f"after {stage}", refresh=False)
            shown.update(shown.n < STAGES)

        token = stage_finished.set(advance)
        try:
            yield
        finally:
            stage_finished.reset(token)
