"""Fetching and unpacking a publisher's archive."""

import http.client
import urllib.request
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from qtlbench.console import progress
from qtlbench.errors import FeatureError, first_line
from qtlbench.featurize.fingerprints import file_hash


def fetch_folder(url: str, sha256: str, folder: Path) -> None:
    """Makes `folder` from the zip archive that holds it. It appears whole or not at all."""
    if folder.is_dir():
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        archive = Path(scratch) / "archive.zip"
        _download(url, archive)
        if (found := file_hash(archive)) != sha256:
            raise FeatureError(f"{url} is not the expected file: its SHA-256 is {found}, not {sha256}.")
        # zipfile makes no links, and writes nothing outside the folder whatever the members' names.
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(Path(scratch) / "unpacked")
        if not folder.is_dir():  # another process may have been quicker
            (Path(scratch) / "unpacked" / folder.name).rename(folder)


def _download(url: str, path: Path) -> None:
    with path.open("wb") as file:
        try:
            with (
                urllib.request.urlopen(url, timeout=30) as response,
                progress(f"Downloading {url}", response.length) as advance,
            ):
                while chunk := response.read(1 << 16):
                    advance(file.write(chunk))
        except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
            raise FeatureError(f"Could not download {url}: {first_line(error)}.") from error
