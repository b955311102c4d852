"""What models and data sets from the Hugging Face Hub share: a quiet terminal, and the Hub's own words."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from qtlbench.errors import first_line


def cap_hub_timeout() -> None:
    """Behind a proxy, HF_HUB_ETAG_TIMEOUT may be set to years. httpcore2 fails past epoll's 24 days."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)


@contextmanager
def quiet_hub() -> Iterator[None]:
    """Keeps the libraries' logs, warnings and progress bars off the terminal."""
    from huggingface_hub.utils import disable_progress_bars

    cap_hub_timeout()
    before = logging.root.manager.disable  # `logging.disable` has no getter
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            disable_progress_bars()
            yield
    finally:
        logging.disable(before)


def hub_says(error: BaseException) -> str:
    """The cause of a failed download. A refusal's first line is only its status, so all of it is kept."""
    from huggingface_hub.errors import HfHubHTTPError

    for cause in (error, error.__cause__):
        if isinstance(cause, HfHubHTTPError):
            return " ".join(str(cause).split())[:1000].rstrip(".")
    return first_line(error)
