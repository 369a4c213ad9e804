"""Fetching BSDS500."""

import hashlib
import tarfile
import urllib.request
from pathlib import Path

from tqdm import tqdm

from segprob.errors import InputError, one_line
from segprob.io.atomic import staged
from segprob.io.datasets import list_samples
from segprob.io.decode import decode

SPLITS = {"train": 200, "val": 100, "test": 200}
MOST_BYTES = 2 << 30
# A third party's record of BSR_bsds500.tgz, which the publishers have not confirmed.
RECORDED_BYTES = 70_763_455
RECORDED_SHA256 = "97e49d31764f3912f0c4122707d53062ac9e783ba0f095e447a4d53c1a41af8e"


def download_bsds500(url: str, root: Path, splits: dict[str, int] = SPLITS) -> str:
    """Unpack the archive into ``root``, which appears only once every file has been read back.

    That read-back decides, since the recorded checksum may itself be wrong. The returned line
    says what was checked.
    """
    if root.exists() and any(root.iterdir()):
        try:
            check_bsds500(root, splits)
        except InputError as error:
            raise InputError(f"{root} is not empty and not BSDS500; choose another out=") from error
        return "Every file was already there, and reads back."
    with staged(root, folder=True) as draft:
        draft.mkdir()
        try:
            size, checksum = _fetch(url, archive := draft / "archive")
            _unpack(archive, draft)
            archive.unlink()
            check_bsds500(draft, splits)
        except (OSError, EOFError, ValueError, tarfile.TarError) as error:
            cause = one_line(error).replace(str(draft), "the archive")
            raise InputError(f"{url}: {cause}; try again, or set url= to a mirror") from error
    if (size, checksum) == (RECORDED_BYTES, RECORDED_SHA256):
        return "The archive has the recorded SHA-256, and every file reads back."
    return (
        f"The archive ({size:,} bytes, SHA-256 {checksum}) differs from the recorded one, "
        "but every file reads back."
    )


def _fetch(url: str, path: Path) -> tuple[int, str]:
    """The size and the SHA-256 of what was written to ``path``."""
    with urllib.request.urlopen(url, timeout=60) as response, path.open("w+b") as file:
        size = int(response.headers.get("Content-Length") or 0) or None
        with tqdm.wrapattr(response, "read", size, desc="BSDS500", disable=None) as stream:
            while block := stream.read(1 << 20):
                file.write(block)
                _check_bytes(file.tell())
        size = file.tell()
        file.seek(0)
        return size, hashlib.file_digest(file, "sha256").hexdigest()


def _unpack(path: Path, folder: Path) -> None:
    with tarfile.open(path, "r|*") as archive:
        total = 0
        for member in archive:
            _check_bytes(total := total + member.size)
            archive.extract(member, folder, filter="data")


def _check_bytes(count: int) -> None:
    if count > MOST_BYTES:
        raise InputError("the archive holds more than 2 GiB")


def check_bsds500(root: Path, splits: dict[str, int]) -> None:
    for split, count in splits.items():
        samples = [sample for sample in list_samples(root, split) if sample.truths]
        if len(samples) != count:
            raise InputError(f"{split} has {len(samples)} annotated images, not {count}")
        for sample in samples:
            sample.annotations(decode(sample.image).values.shape[:2])
