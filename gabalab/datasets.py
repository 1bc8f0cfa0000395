"""Labelled images from IDX or NumPy files. MNIST's test and validation images come with the package."""

import gzip
import hashlib
import io
import os
import re
import zlib
from dataclasses import dataclass
from importlib.resources import files
from math import prod
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gabalab.arrays import read_idx, read_npy, read_npz
from gabalab.errors import InputError, SetupError, suggesting
from gabalab.storage import atomic, cache_folder, sole_use, user_path
from gabalab.units import checked_seed, how_many, whole

__all__ = ["Images", "as_inputs", "check_pixels", "load_images", "sample_images"]

PREFIXES = {"train": "train", "validation": "validation", "test": "t10k"}
VALIDATION_SHARE = 12  # one image in so many, from the end of the training file: 5,000 of MNIST's 60,000
SORTED = 0.5  # a set is sorted if its label changes less than this share as often as in a shuffled one
MOST_CLASSES = 2**16
BUNDLED = Path(str(files("gabalab") / "data" / "mnist"))
MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist/"
TRAINING_MD5 = {  # of the unpacked files
    "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
    "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
}


@dataclass(frozen=True, eq=False)
class Images:
    """Labelled images.

    Attributes
    ----------
    pixels : shape (images, rows, columns), (images, channels) or any other (images, ...)
        Bytes from 0 to 255, or floats from 0 to 1.
    labels : shape (images,)
        Classes, from 0 to at most 65,535.
    indices : shape (images,)
        Each image's place in its file.
    """

    pixels: NDArray[np.uint8]
    labels: NDArray[np.unsignedinteger]
    indices: NDArray[np.int64]

    def __post_init__(self) -> None:
        object.__setattr__(self, "pixels", check_pixels(self.pixels))
        for name, most in (("labels", MOST_CLASSES - 1), ("indices", 2**63 - 1)):
            values = np.asarray(getattr(self, name))
            if values.shape != (len(self.pixels),):
                raise InputError(f"{len(self.pixels):,} images need as many {name}, not shape {values.shape}.")
            if values.dtype.kind not in "iu":
                raise InputError(f"{name} must be whole numbers, not {values.dtype}.")
            for value in (values.min(), values.max()):
                whole(f"Each of the {name}", int(value), 0, most)
            dtype = np.min_scalar_type(int(values.max())) if name == "labels" else np.dtype(np.int64)
            object.__setattr__(self, name, values.astype(dtype, copy=False))

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.pixels.shape[1:]))
        labels = np.array2string(self.labels, threshold=10)
        return f"<Images: {how_many(len(self), 'image')} of {shape} pixels, with the labels {labels}>"

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: int | slice | NDArray[np.integer]) -> "Images":
        chosen = chosen if isinstance(chosen, slice) else np.atleast_1d(chosen)
        return Images(self.pixels[chosen], self.labels[chosen], self.indices[chosen])

    @property
    def pictures(self) -> NDArray:
        """The pixels with shape (images, rows, columns), to draw. Any further axis runs along the rows."""
        return self.pixels.reshape(len(self), self.pixels.shape[1], -1)

    def first(self, count: int | None) -> "Images":
        """The first `count` images; all of them for None."""
        return self if count is None else self[: whole("images", count, 1, len(self))]

    def balanced(self, count: int | None, seed: int) -> "Images":
        """A random sample in file order, as evenly spread over the classes as possible; all the images for None."""
        if count is None:
            return self
        whole("images", count, 1, len(self))
        order = np.random.default_rng(checked_seed(seed)).permutation(len(self))
        turn = np.empty(len(self), np.int64)  # how many of its class come before it
        for label in np.unique(self.labels):
            members = np.flatnonzero(self.labels[order] == label)
            turn[members] = np.arange(len(members))
        return self[np.sort(order[np.argsort(turn, kind="stable")[:count]])]

    def mixed(self) -> "Images":
        """With the classes dealt out in turn if they come in runs, as in a sorted file; otherwise as they are."""
        _, classes, counts = np.unique(self.labels, return_inverse=True, return_counts=True)
        changes_if_shuffled = (len(self) - 1) * (1 - np.sum((counts / len(self)) ** 2))
        if np.count_nonzero(np.diff(classes)) >= SORTED * changes_if_shuffled:
            return self
        turn = np.empty(len(self))
        turn[np.argsort(classes, kind="stable")] = np.arange(len(self)) - np.repeat(np.cumsum(counts) - counts, counts)
        return self[np.argsort((turn + 0.5) / counts[classes], kind="stable")]

    def split(self) -> tuple["Images", "Images"]:
        """The images to train on, and the last twelfth, for validation. A sorted set is `mixed` first."""
        held_out = max(1, whole("The number of training images", len(self), 2) // VALIDATION_SHARE)
        mixed = self.mixed()
        return mixed[:-held_out], mixed[-held_out:]

    def check_fits(self, inputs: int, classes: int) -> None:
        """Raise unless a network with this many input channels and outputs can read these images."""
        if self.pixels[0].size != inputs:
            raise InputError(f"The images have {self.pixels[0].size} pixels, but the network has {inputs} inputs.")
        if self.labels.max() >= classes:
            raise InputError(f"The labels go up to {self.labels.max()}, but the network has {classes} classes.")


def check_pixels(images: ArrayLike) -> NDArray:
    """`images` as an array, provided that there is at least one, and that the pixels are bytes or from 0 to 1."""
    pixels = np.asarray(images)
    if pixels.ndim < 2 or not pixels.size:
        raise InputError(
            f"Images must have shape (images, pixels) or (images, rows, columns), not empty, but got {pixels.shape}."
        )
    if pixels.dtype != np.uint8 and not (pixels.dtype.kind in "biuf" and 0 <= pixels.min() <= pixels.max() <= 1):
        raise InputError(
            f"Pixels must be bytes (uint8) from 0 to 255, or numbers from 0 to 1. These are {pixels.dtype}, and not "
            "all in that range."
        )
    return pixels


def as_inputs(images: Images | ArrayLike, inputs: int) -> NDArray:
    """The pixels of one image or several, for a network with so many `inputs`; shape (images, inputs)."""
    pixels = images.pixels if isinstance(images, Images) else np.asarray(images)
    if inputs not in (pixels.size, prod(pixels.shape[1:])) or not pixels.size:
        raise InputError(f"images must be one or more images of {inputs} pixels, not shape {pixels.shape}.")
    return check_pixels(pixels.reshape(-1, inputs))


@suggesting
def load_images(split: Literal["train", "validation", "test"], folder: str | Path | None = None) -> Images:
    """The labelled images in `folder`, else in `GABALAB_DATA`, else MNIST's.

    Parameters
    ----------
    split : "test", "validation" or "train". The validation images are a twelfth of the training images; see
        `Images.split`. Only MNIST's training images need a download.
    folder : holds IDX or .npy files, named like `t10k-images-idx3-ubyte.gz`, `test_labels.npy` or `x_train.npy`.
        It may also be one .npz file whose arrays have such names.

    Returns
    -------
    Images
        With `pixels` and `labels`. An index or a slice chooses some.

    Examples
    --------
    >>> gabalab.load_images("test")[:3]
    <Images: 3 images of 28 x 28 pixels, with the labels [7 2 1]>
    """
    if split not in PREFIXES:
        raise InputError(f"split must be 'train', 'validation' or 'test', not {split!r}.")
    folder = folder or os.environ.get("GABALAB_DATA")
    if folder and split == "validation":
        return load_images("train", folder).split()[1]
    source = user_path(folder or (_download() if split == "train" else BUNDLED))
    (named, pixels), (labelled, labels) = (_read(source, PREFIXES[split], kind) for kind in ("images", "labels"))
    pixels, labels = _as_pixels(named, pixels), _as_labels(labelled, labels)
    if len(pixels) != len(labels):
        raise InputError(f"{named} has {len(pixels):,} images, but {labelled} has {len(labels):,} labels.")
    first = (VALIDATION_SHARE - 1) * len(labels) if split == "validation" else 0  # its place in the training file
    try:
        return Images(pixels, labels, first + np.arange(len(labels)))
    except InputError as error:
        raise InputError(f"Cannot use {named} and {labelled}: {error}") from None


def sample_images(images: int | Images | None, data: str | Path | None, seed: int) -> Images:
    """The user's own `Images` as they are, else so many test images, drawn evenly from the classes (None: all)."""
    return images if isinstance(images, Images) else load_images("test", data).balanced(images, seed)


def _read(source: Path, prefix: str, kind: str) -> tuple[str, NDArray]:
    """The images or the labels of one split, and where they were found."""
    split, letter, dimensions = prefix.replace("t10k", "test"), *{"images": "x3", "labels": "y1"}[kind]
    # Some copies of MNIST are named t10k-images.idx3-ubyte, and EMNIST's like emnist-digits-test-images-idx3-ubyte.
    stem = f"([^-].*-)?(({prefix}|{split})-({kind}|{letter})|{letter}-{split})"

    def one(names: list[str], ending: str, usual: str) -> list[str]:
        found = {re.sub("[._ ]", "-", name.lower().removesuffix(".gz")): name for name in sorted(names, reverse=True)}
        found = {key: name for key, name in found.items() if re.fullmatch(stem + ending, key)}
        if not found:
            raise InputError(f"The data {source} has no {usual}.")
        if len(found) > 1:
            raise InputError(f"The data {source} has several sets of {split} {kind}: {', '.join(found.values())}.")
        return list(found.values())

    if source.is_file() and source.suffix.lower() == ".npz":
        usual = f"array {letter}_{split} or {split}_{kind}"
        ((name, array),) = read_npz(source, lambda names: one(names, "", usual)).items()
        return f"{name} in {source}", array
    if not source.is_dir():
        cause = "is a file, and not an .npz" if source.exists() else "does not exist"
        raise InputError(f"The data folder {source} {cause}.")
    usual = f"file {prefix}-{kind}-idx{dimensions}-ubyte, gzipped or not, and no {split}-{kind}.npy"
    path = (
        source / one([path.name for path in source.iterdir() if path.is_file()], r"-(idx\d?(-[a-z]+)?|npy)", usual)[0]
    )
    return str(path), read_npy(path) if path.suffix.lower() == ".npy" else read_idx(path)


def _as_pixels(name: str, values: NDArray) -> NDArray:
    """Whole numbers up to 255 are bytes, whatever type they were saved in."""
    if values.dtype.kind not in "biuf" or values.ndim < 2 or not values.size:
        raise InputError(f"{name} must hold numbers with shape (images, ...), not {values.dtype} {values.shape}.")
    least, most = values.min(), values.max()
    if 0 <= least <= most <= 1:
        return values if values.dtype.kind == "f" else values.astype(bool)
    if not (0 <= least <= most <= 255 and (values.dtype.kind != "f" or np.array_equal(values, values.round()))):
        raise InputError(
            f"{name} runs from {least:g} to {most:g}. Scale it to numbers from 0 to 1, or whole numbers up to 255."
        )
    return values.astype(np.uint8, copy=False)


def _as_labels(name: str, values: NDArray) -> NDArray:
    """A column, or whole numbers saved as floats, will do."""
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1:
        raise InputError(f"{name} must hold one class an image, with 1 dimension, not shape {values.shape}.")
    if values.dtype.kind == "b" or (values.dtype.kind == "f" and np.isin(values, np.arange(MOST_CLASSES)).all()):
        return values.astype(np.int64)
    return values


def _download() -> Path:
    """The folder of MNIST's training set, fetched if it is missing or damaged."""
    folder = cache_folder("mnist")
    for name, md5 in TRAINING_MD5.items():
        path = folder / f"{name}.gz"
        if _holds(path, md5):  # with no lock, so that a read-only cache serves
            continue
        with sole_use(path, wait=True):
            if not _holds(path, md5):
                content = _fetched(f"{MIRROR}{name}.gz", md5)
                with atomic(path) as partial:
                    partial.write_bytes(content)
    return folder


def _fetched(address: str, md5: str) -> bytes:
    import pooch

    content = io.BytesIO()
    try:
        pooch.HTTPDownloader()(address, content, None)
    except OSError as error:
        cause = type(error).__name__
    else:
        if _unpacked_md5(content.getvalue()) == md5:
            return content.getvalue()
        cause = "what came does not have MNIST's MD5 sum"
    raise SetupError(
        f"Could not download {address} ({cause}). "
        "Put MNIST's IDX files in a folder, and name that with `data` or GABALAB_DATA."
    )


def _holds(path: Path, md5: str) -> bool:
    return path.is_file() and _unpacked_md5(path.read_bytes()) == md5


def _unpacked_md5(packed: bytes) -> str | None:
    try:
        return hashlib.md5(gzip.decompress(packed), usedforsecurity=False).hexdigest()
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return None
