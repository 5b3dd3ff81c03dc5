"""Decides whether another reading explains the detections clearly better.

Three questions are asked in turn, each under the best answer to the one before, so that several
mistakes are found at once: where the boxes are, whatever their classes; how the classes are
numbered; and whether both sides cover the same images. Readings are compared detection by
detection. A weak or random detector loses about as much as it gains under any of them, or gains
little, and so never passes.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from boxops_numpy.dataset import FORMATS, Dataset, ScoredBoxes, are_inverted, many_are_inverted
from boxops_numpy.readings import frames, splits
from boxops_numpy.readings.alone import are_outside, check_alone, look_like_corners
from boxops_numpy.readings.choices import BOXES, Change, Readings
from boxops_numpy.readings.classes import best_strangers, check_for_synonyms, which_class
from boxops_numpy.readings.sample import Pairing, Placement, Sample, lead, reread

# The lead that a reading needs, in detections that it explains perfectly.
_BOX_LEAD = 1.5
_CONVERSION_LEAD = 4  # there are more of these, so one fits by chance more often
_BOX_LEAD_PER_TRIED, _BOX_LEAD_PER_PLACED = 0.05, 0.15  # for each detection, and each on a truth

_Reread = tuple[Change | None, np.ndarray]  # boxes in xywh, and the change that gives them


def check(dataset: Dataset, readings: Readings) -> None:
    """Raises `ValueError` with a better reading and its options, or else with the fault."""
    if len(dataset.truths) and len(dataset.detections):
        known = readings.declared
        if known is None:
            known = np.bincount(dataset.truths.labels, minlength=len(dataset.classes)) > 0
        strangers = best_strangers(dataset, known)
        sample = Sample(dataset, strangers)
        changes, placement = _where(sample, readings)
        labels = sample.detections.labels
        used = np.flatnonzero(np.bincount(dataset.detections.labels)) if len(strangers) else None
        more, labels = which_class(labels, placement, readings, used)
        changes += more
        if not (changes or readings.numbered or readings.fault) and len(strangers):
            check_for_synonyms(dataset, sample, placement, known)
        right = (placement.truth_labels == labels) & (labels >= 0)
        if changes:
            raise ValueError(_message(changes, int(right.sum()), placement, readings))
        if readings.row_order and placement.placed < placement.tried / 2:
            # Under a wrong order the sample's best scores are coordinates, and may all be clutter.
            found = sample.detections.scaled(1 / _units(sample.detections, readings))
            check_alone(found, None, readings.row_order)
        if not readings.fault and readings.were_run is not None:
            splits.check_all_were_run(dataset, readings.were_run, right, placement)
        if not readings.fault and readings.unlabelled is not None:
            scores = sample.detections.scores[right]
            splits.check_all_have_labels(dataset, readings.unlabelled, scores, placement)
    if readings.fault:
        raise ValueError(readings.fault)


def _where(sample: Sample, readings: Readings) -> tuple[list[Change], Placement]:
    """The best way to join the images and to read the four numbers of a box."""
    trials: list[tuple[list[Change], Placement]] = []
    as_given = sample.joined(None)
    given = as_given.place(as_given.truths.xywh, as_given.found.xywh)
    to_beat = given.credit
    for join in (None, *readings.images):
        pairing = sample.joined(join.table) if join else as_given
        truths = list(_formats("truth", pairing.truths.xywh, readings.formats[0]))
        found = list(_detection_formats(pairing.found, readings))
        if not join and given.placed < given.tried / 2:
            sizes = None if readings.sizes is None else readings.sizes[pairing.found.images]
            found += [
                (Change(f"{first.claim}, and {then.claim}", None) if first else then, converted)
                for first, xywh in found
                for then, converted in frames.unconverted(xywh, sizes)
            ]
        if instead := _sound_truths(truths, pairing, readings):
            truths, to_beat = instead, np.zeros_like(to_beat)
        else:  # to misread the truth as the detections are misread would make them overlap too
            truths[1:] = [other for other in truths[1:] if _is_sound(*other, pairing, readings)]
        for (truth_change, truth_xywh), (found_change, found_xywh) in product(truths, found):
            # Two sides that are misread alike overlap well too, and often better.
            if truth_change and found_change and not instead:
                continue
            changes = [c for c in (join and join.change, truth_change, found_change) if c]
            if changes:
                trials.append((changes, pairing.place(truth_xywh, found_xywh)))
    most = max((placement.credit.sum() for _, placement in trials), default=0)
    for changes, placement in trials:  # of those that are about as good, the simplest
        if placement.credit.sum() >= 0.9 * most and _is_clearly_better(changes, placement, to_beat):
            return changes, placement
    return _which_way(as_given) or ([], given)


def _which_way(pairing: Pairing) -> tuple[list[Change], Placement] | None:
    """Whether rotated boxes fit better if they turn the other way, which keeps their bounds."""
    truths, found = pairing.truths.corners, pairing.found.corners
    if truths is None or found is None:
        return None
    mirrored = found.copy()
    mirrored[:, 1::2] = 2 * found[:, 1::2].mean(1, keepdims=True) - found[:, 1::2]
    given, other = (pairing.place_shapes(truths, own, "xyxyxyxy") for own in (found, mirrored))
    changes = [Change("the detections' angles turn the other way than the truth's", None)]
    return (changes, other) if _is_clearly_better(changes, other, given.credit) else None


def _is_clearly_better(changes: list[Change], placement: Placement, to_beat: np.ndarray) -> bool:
    needed = max(
        _BOX_LEAD if all(change.option for change in changes) else _CONVERSION_LEAD,
        _BOX_LEAD_PER_TRIED * placement.tried,
        _BOX_LEAD_PER_PLACED * placement.placed,
    )
    return lead(placement.credit, to_beat) >= needed


def _formats(role: str, xywh: np.ndarray, given: str | None) -> Iterator[_Reread]:
    """The boxes as given, and in each other format that does not turn them inside out."""
    yield None, xywh
    for other in FORMATS:
        if given and other != given and not many_are_inverted(boxes := reread(xywh, given, other)):
            claim = f"the {role}s' boxes are {BOXES[other]}"
            yield Change(claim, f"--{role}-layout {other}"), boxes


def _detection_formats(found: ScoredBoxes, readings: Readings) -> Iterator[_Reread]:
    if (order := readings.row_order) is None:
        yield from _formats("detection", found.xywh, readings.formats[1])
        return
    yield None, found.xywh
    units = np.tile(_units(found, readings), 2)
    for change, xywh in order.others(found.xywh / units, found.scores):
        yield change, xywh * units


def _units(found: ScoredBoxes, readings: Readings) -> np.ndarray:
    """What each box's x and y were multiplied by after they were read."""
    if readings.row_order and readings.row_order.relative and readings.sizes is not None:
        return readings.sizes[found.images]
    return np.ones((len(found), 2))


def _misfits(xywh: np.ndarray, pairing: Pairing, readings: Readings) -> int:
    """How many truths are inside out, or far outside their image."""
    wrong = are_inverted(xywh)
    if readings.sizes is not None:
        sizes = readings.sizes[pairing.truths.images]
        wrong |= are_outside(xywh, sizes) & (sizes[:, 0] > 1)
    return int(np.count_nonzero(wrong))


def _is_sound(
    change: Change | None, xywh: np.ndarray, pairing: Pairing, readings: Readings
) -> bool:
    """Whether the truths make sense on their own, as given or under this change of format."""
    fmt = str(change.option).split()[-1] if change else readings.formats[0]
    misfits = _misfits(xywh, pairing, readings)
    return not (
        many_are_inverted(xywh) or misfits >= max(3, len(xywh) / 4) or look_like_corners(xywh, fmt)
    )


def _sound_truths(truths: list[_Reread], pairing: Pairing, readings: Readings) -> list[_Reread]:
    """Those of the truths' formats that make sense, if the given one makes none on its own."""
    if _is_sound(*truths[0], pairing, readings):
        return []
    sound = (other for other in truths[1:] if _is_sound(*other, pairing, readings))
    return [(change, xywh) for change, xywh in sound if not _misfits(xywh, pairing, readings)]


def _message(changes: list[Change], hits: int, placement: Placement, readings: Readings) -> str:
    claims = ", and ".join(change.claim for change in changes)
    evidence = (
        f"it looks as if {claims}. Read so, the sampled detections fit clearly better: "
        f"{placement.placed:,} of {placement.tried:,} lie on a truth, {hits:,} with its class."
    )
    if not readings.from_files:
        return f"{evidence} Convert them before update(), or pass as_given=True to score them so."
    if not all(change.option for change in changes):
        return f"{evidence} Convert them, or pass --as-given to score the files as they are."
    options = " ".join(str(change.option) for change in changes)
    otherwise = "" if readings.fault else ", or --as-given to score the files as they are"
    return f"{evidence} Pass {options}{otherwise}."
