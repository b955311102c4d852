"""Keeps the Hugging Face libraries' logs, warnings and progress bars off the terminal."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quiet_hub() -> Iterator[None]:
    from huggingface_hub.utils.tqdm import disable_progress_bars

    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            disable_progress_bars()
            yield
    finally:
        logging.disable(before)
