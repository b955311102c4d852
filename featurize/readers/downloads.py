"""Downloads that are checked by their hash, and that appear whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from qtlbench.console import waiting
from qtlbench.errors import FeatureError, first_line


def fetch_file(url: str, sha256: str, file: Path) -> None:
    import pooch

    with _downloading(url):
        pooch.retrieve(url, sha256, file.name, file.parent)


def fetch_folder(url: str, sha256: str, folder: Path) -> None:
    """Makes `folder` from the zip archive that holds it."""
    import pooch

    if folder.is_dir():
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".") as scratch, _downloading(url):
        pooch.retrieve(url, sha256, path=scratch, processor=pooch.Unzip(extract_dir="unpacked"))
        if not folder.is_dir():  # another process may have been quicker
            (Path(scratch) / "unpacked" / folder.name).rename(folder)


@contextmanager
def _downloading(url: str) -> Iterator[None]:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        with waiting(f"Downloading {url}"):
            yield
    except ValueError as error:
        raise FeatureError(f"{url} is not the expected file: {first_line(error)}.") from error
    except OSError as error:  # the errors of requests are among these
        raise FeatureError(f"Could not download {url}: {first_line(error)}.") from error
