"""Stops an evaluation whose two sides cover different splits of a data set."""

import re
from collections import defaultdict

import numpy as np

from boxops_numpy.dataset import Dataset
from boxops_numpy.readings.sample import Placement

_FEWEST, _SHARE = 10, 1 / 3  # of the images, that only one side has
_FEWEST_HITS, _SOME_RECALL = 3, 0.1  # below these a detector is too weak to tell anything
_GOOD_RECALL, _GOOD_CREDIT = 0.5, 0.25
_FEWEST_FURTHER = 5  # truths beyond the first of their image, to estimate a recall from
_TOO_MANY = 2.5  # times the empty images that the detector would leave
_SPLIT_FOLDER = re.compile(r"(?:^|/)((?:train|val|valid|validation|test)[\d_-]*)/", re.IGNORECASE)


def check_all_were_run(
    dataset: Dataset, were_run: np.ndarray, right: np.ndarray, placement: Placement
) -> None:
    """Images without results are either not part of the run, or missed by a weak detector.

    `right` is the mask of the sampled detections that lie on a truth of their class.
    """
    has_truths = np.bincount(dataset.truths.images, minlength=len(were_run)) > 0
    unrun = has_truths & ~were_run
    if unrun.sum() < _FEWEST or right.sum() < _FEWEST_HITS:
        return
    folder = _unrun_folder(dataset, has_truths, were_run)
    if folder or (_are_many(unrun, has_truths) and _misses_few(dataset, unrun, right, placement)):
        among = f", among them all of {folder}/" if folder else ""
        raise ValueError(
            f"{unrun.sum():,} of the {has_truths.sum():,} images with truths have no results at "
            f"all{among}: does the truth hold more splits than were run? Choose the images with "
            "--subset FILE or --subset detected, or count these as misses with --subset all."
        )


def _are_many(part: np.ndarray, whole: np.ndarray) -> bool:
    return bool(part.sum() >= max(_FEWEST, _SHARE * whole.sum()))


def _unrun_folder(dataset: Dataset, has_truths: np.ndarray, were_run: np.ndarray) -> str | None:
    """A folder named like a split that has no results, where most other images have some."""
    folders = defaultdict(list)
    for image in np.flatnonzero(has_truths).tolist():
        found = _SPLIT_FOLDER.search(dataset.image_names[image])
        folders[found[1] if found else ""].append(image)
    shares = {name: were_run[images].mean() for name, images in folders.items()}
    unrun = (name for name, share in shares.items() if not share and len(folders[name]) >= _FEWEST)
    return next(filter(None, unrun), None) if max(shares.values()) > 1 - _SHARE else None


def _misses_few(
    dataset: Dataset, unrun: np.ndarray, right: np.ndarray, placement: Placement
) -> bool:
    """Whether the detector does too well where it has results to have left `unrun` empty."""
    recall = right.sum() / placement.wanted
    found, count = dataset.detections, len(unrun)
    # A detector for some of the classes has nothing to say of the others.
    knows = np.bincount(found.labels, minlength=len(dataset.classes)) > 0
    truths = np.bincount(dataset.truths.images[knows[dataset.truths.labels]], minlength=count)
    unrun = unrun & (truths > 0)
    if recall < _SOME_RECALL or not _are_many(unrun, truths > 0):
        return False
    # However weak the detector, an image with results has one. Only the further ones tell.
    reported = np.minimum(np.bincount(found.images, minlength=count), truths)
    further = (truths[reported > 0] - 1).sum()
    if further < _FEWEST_FURTHER:
        return bool(recall >= _GOOD_RECALL and placement.credit[right].mean() >= _GOOD_CREDIT)
    chance = (reported[reported > 0] - 1).sum() / further
    return bool(unrun.sum() >= _TOO_MANY * ((1 - chance) ** truths[truths > 0]).sum())


def check_all_have_labels(
    dataset: Dataset, unlabelled: np.ndarray, right_scores: np.ndarray, placement: Placement
) -> None:
    """Images that the truth does not mention are either backgrounds, or of another split.

    A detector that is mostly right is far less often sure of itself on backgrounds.
    """
    if not _are_many(unlabelled, np.ones_like(unlabelled)):
        return
    if len(right_scores) < max(_FEWEST_HITS, placement.tried / 2):
        return
    found = dataset.detections
    is_sure = np.zeros_like(unlabelled)
    is_sure[found.images[found.scores >= np.median(right_scores)]] = True
    if is_sure[unlabelled].mean() >= is_sure[~unlabelled].mean() / 2:
        raise ValueError(
            f"{unlabelled.sum():,} of the {len(unlabelled):,} images have no labels, but "
            "detections as sure as the others: were more splits run than the truth holds? Choose "
            "the images with --subset FILE or --subset labelled, or count these as backgrounds "
            "with --subset all."
        )
