"""Fetching BSDS500."""

import tarfile
import urllib.request
from pathlib import Path

from tqdm import tqdm

from segprob.atomic import staged
from segprob.data.datasets import list_samples
from segprob.data.decode import decode
from segprob.data.labels import read_label_maps
from segprob.errors import InputError, one_line

SPLITS = {"train": 200, "val": 100, "test": 200}
MOST_BYTES = 2 << 30


def download_bsds500(url: str, root: Path, splits: dict[str, int] = SPLITS) -> None:
    """Unpack the archive into ``root``, which appears only once every file has been read back."""
    if root.exists() and any(root.iterdir()):
        try:
            return check_bsds500(root, splits)
        except InputError as error:
            raise InputError(f"{root} is not empty and not BSDS500; choose another out=") from error
    with staged(root, folder=True) as draft:
        draft.mkdir()
        try:
            _unpack(url, draft)
            check_bsds500(draft, splits)
        except (OSError, EOFError, ValueError, tarfile.TarError) as error:
            cause = one_line(error).replace(str(draft), "the archive")
            raise InputError(f"{url}: {cause}; try again, or set url= to a mirror") from error


def _unpack(url: str, folder: Path) -> None:
    with urllib.request.urlopen(url, timeout=60) as response:
        size = int(response.headers.get("Content-Length") or 0) or None
        with (
            tqdm.wrapattr(response, "read", size, desc="BSDS500", disable=None) as stream,
            tarfile.open(fileobj=stream, mode="r|*") as archive,  # type: ignore[call-overload]
        ):
            total = 0
            for member in archive:
                if (total := total + member.size) > MOST_BYTES:
                    raise InputError("the archive unpacks to more than 2 GiB")
                archive.extract(member, folder, filter="data")


def check_bsds500(root: Path, splits: dict[str, int]) -> None:
    for split, count in splits.items():
        samples = [sample for sample in list_samples(root, split) if sample.truths]
        if len(samples) != count:
            raise InputError(f"{split} has {len(samples)} annotated images, not {count}")
        for sample in samples:
            read_label_maps(sample.truths, decode(sample.image).values.shape[:2])
