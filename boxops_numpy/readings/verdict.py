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

from boxops_numpy.dataset import (
    FORMATS,
    Dataset,
    ScoredBoxes,
    are_inverted,
    from_xywh,
    many_are_inverted,
)
from boxops_numpy.readings import frames, splits
from boxops_numpy.readings.choices import BOXES, Change, Readings, RowOrder
from boxops_numpy.readings.sample import Pairing, Placement, Sample, reread

_LOSS_WEIGHT = 3  # what a reading stops explaining counts this many times against it
# The lead that a reading needs, in detections that it explains perfectly.
_BOX_LEAD = 1.5
_CONVERSION_LEAD = 4  # there are more of these, so one fits by chance more often
_BOX_LEAD_PER_TRIED, _BOX_LEAD_PER_PLACED = 0.05, 0.15  # for each detection, and each on a truth
_CLASS_LEAD = 6
_CLASS_LEAD_IF_MENDING = 4  # if it mends three classes, or leaves no detected class unpaired
_CLASS_LEAD_IF_DECLARED = 2  # if it leaves none unpaired, and the truth lists all its classes
_ABOVE_CHANCE = 0.3  # Cohen's kappa of the classes under another numbering
_LEAST_VOTES = 10  # for a numbering that follows no rule
_SYNONYM_IMAGES, _SYNONYM_SHARE = 3, 0.75  # in which, and how often, two names share their boxes
_SUSPECTS = 16  # detections of classes that the truth lacks join the sample
_FAR = 0.1  # of an image's size: a truth that sticks out by more is outside
_FEWEST_OUTSIDE = 5  # detections, for their order to be doubted with no truth to go by
_CORNER_BOXES, _CORNER_PLACES = 2000, 16  # that are looked at, and that they must be spread over
_JUST_BEFORE, _JUST_BEFORE_SHARE = 0.85, 0.05  # x1 / x2 exceeds this, in that share of corners
_CORRELATION = 0.2  # of x1 and x2

_Reread = tuple[Change | None, np.ndarray]  # boxes in xywh, and the change that gives them


def check(dataset: Dataset, readings: Readings) -> None:
    """Raises `ValueError` with a better reading and its options, or else with the fault."""
    if len(dataset.truths) and len(dataset.detections):
        known = readings.declared
        if known is None:
            known = np.bincount(dataset.truths.labels, minlength=len(dataset.classes)) > 0
        strangers = _strangers(dataset, known)
        sample = Sample(dataset, strangers)
        changes, placement = _where(sample, readings)
        labels = sample.detections.labels
        used = np.flatnonzero(np.bincount(dataset.detections.labels)) if len(strangers) else None
        more, labels = _which_class(labels, placement, readings, used)
        changes += more
        if not (changes or readings.numbered or readings.fault) and len(strangers):
            _check_for_synonyms(dataset, sample, placement, known)
        right = (placement.truth_labels == labels) & (labels >= 0)
        if changes:
            raise ValueError(_message(changes, int(right.sum()), placement, readings))
        if not readings.fault and readings.were_run is not None:
            splits.check_all_were_run(dataset, readings.were_run, right, placement)
        if not readings.fault and readings.unlabelled is not None:
            scores = sample.detections.scores[right]
            splits.check_all_have_labels(dataset, readings.unlabelled, scores, placement)
    if readings.fault:
        raise ValueError(readings.fault)


def check_alone(found: ScoredBoxes, fmt: str | None, order: RowOrder | None) -> None:
    """Raises `ValueError` if the detections, even with no truth to go by, are in another format."""
    if order and len(found) and (change := _sounder_order(found, order)):
        raise ValueError(f"it looks as if {change.claim}. Pass {change.option}, or --as-given.")
    if _look_like_corners(found.xywh, fmt):
        raise ValueError(
            f"it looks as if the detections' boxes are {BOXES['xyxy']}: each size exceeds its "
            "position, and grows with it. Pass --detection-layout xyxy, or --as-given."
        )


def _sounder_order(found: ScoredBoxes, order: RowOrder) -> Change | None:
    """Another order, if the given one puts fractions far outside the image, or pixels in scores."""
    found = found[np.arange(0, len(found), -(-len(found) // _CORNER_BOXES))]
    others = order.others(found.xywh, found.scores)
    if not order.relative:  # only the score's place tells, so the format stays if it can
        is_sound = np.median(found.scores) <= 1 or np.median(found.xywh[:, 2:].min(1)) > 1
        moved = [change for change, _ in others if "score" in change.claim and not is_sound]
        return min(moved, key=lambda change: BOXES[order.fmt] not in change.claim, default=None)
    if _outside(found.xywh, np.ones(2)).sum() < max(_FEWEST_OUTSIDE, len(found) / 4):
        return None
    return next((change for change, xywh in others if not _outside(xywh, np.ones(2)).any()), None)


def _outside(xywh: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The mask of the boxes that are far outside images of these sizes."""
    beyond = np.maximum(-xywh[:, :2], xywh[:, :2] + xywh[:, 2:] - sizes)
    return np.any(beyond > _FAR * sizes, axis=1)


def _look_like_corners(xywh: np.ndarray, fmt: str | None) -> bool:
    """A far corner moves with the near one and often lies just past it, but never before it."""
    if fmt in (None, "xyxy") or len(xywh) < _CORNER_PLACES:
        return False
    numbers = from_xywh(xywh[:: -(-len(xywh) // _CORNER_BOXES)], str(fmt))
    starts, ends = numbers[:, :2], numbers[:, 2:]
    if (ends < starts).any(1).mean() > 0.01 or not numbers.std(0).all():
        return False
    if ((starts > _JUST_BEFORE * ends).sum(0) < max(3, _JUST_BEFORE_SHARE * len(ends))).any():
        return False
    # Many boxes on a few objects say no more than those objects do.
    columns, rows = np.round(16 * starts / abs(ends).max()).T
    places = np.unique(64 * rows + columns)
    return len(places) >= _CORNER_PLACES and bool(
        (np.corrcoef(numbers.T).diagonal(2) > _CORRELATION).all()
    )


def _lead(other: np.ndarray, given: np.ndarray) -> float:
    gains = np.subtract(other, given, dtype=float)
    return float(np.where(gains > 0, gains, _LOSS_WEIGHT * gains).sum())


def _strangers(dataset: Dataset, known: np.ndarray) -> np.ndarray:
    """The best few detections of classes that the truth lacks."""
    if known.all():
        return np.empty(0, int)
    rows = np.flatnonzero(~known.take(dataset.detections.labels))
    if len(rows) <= _SUSPECTS:
        return rows
    return rows[np.argpartition(-dataset.detections.scores[rows], _SUSPECTS)[:_SUSPECTS]]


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
        needed = max(
            _BOX_LEAD if all(change.option for change in changes) else _CONVERSION_LEAD,
            _BOX_LEAD_PER_TRIED * placement.tried,
            _BOX_LEAD_PER_PLACED * placement.placed,
        )
        if placement.credit.sum() >= 0.9 * most and _lead(placement.credit, to_beat) >= needed:
            return changes, placement
    return [], given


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
    sizes = readings.sizes if order.relative else None
    scale = 1 if sizes is None else np.tile(sizes[found.images], 2)
    yield None, found.xywh
    for change, xywh in order.others(found.xywh / scale, found.scores):
        yield change, xywh * scale


def _misfits(xywh: np.ndarray, pairing: Pairing, readings: Readings) -> int:
    """How many truths are inside out, or far outside their image."""
    wrong = are_inverted(xywh)
    if readings.sizes is not None:
        sizes = readings.sizes[pairing.truths.images]
        wrong |= _outside(xywh, sizes) & (sizes[:, 0] > 1)
    return int(np.count_nonzero(wrong))


def _is_sound(
    change: Change | None, xywh: np.ndarray, pairing: Pairing, readings: Readings
) -> bool:
    """Whether the truths make sense on their own, as given or under this change of format."""
    fmt = str(change.option).split()[-1] if change else readings.formats[0]
    misfits = _misfits(xywh, pairing, readings)
    return not (
        many_are_inverted(xywh) or misfits >= max(3, len(xywh) / 4) or _look_like_corners(xywh, fmt)
    )


def _sound_truths(truths: list[_Reread], pairing: Pairing, readings: Readings) -> list[_Reread]:
    """Those of the truths' formats that make sense, if the given one makes none on its own."""
    if _is_sound(*truths[0], pairing, readings):
        return []
    sound = (other for other in truths[1:] if _is_sound(*other, pairing, readings))
    return [(change, xywh) for change, xywh in sound if not _misfits(xywh, pairing, readings)]


def _which_class(
    labels: np.ndarray, placement: Placement, readings: Readings, used: np.ndarray | None
) -> tuple[list[Change], np.ndarray]:
    """The best numbering, and the sample's labels under it.

    `used` are the detected classes, if the truth lacks any of them.
    """
    on_a_truth = placement.truth_labels >= 0
    wanted, given = placement.truth_labels[on_a_truth], labels[on_a_truth]
    right = given == wanted
    best: tuple[list[Change], np.ndarray] = [], labels
    most = right.sum()
    for change, table in readings.classes if len(right) - most >= _CLASS_LEAD_IF_DECLARED else ():
        other = table[given]
        if (hits := np.count_nonzero(other == wanted)) <= most:
            continue
        varied = len(np.unique(wanted[(other == wanted) & ~right])) >= 3
        needed = _CLASS_LEAD_IF_MENDING if varied else _CLASS_LEAD
        if used is not None and (table[used] >= 0).all():
            whole = readings.declared is not None
            needed = _CLASS_LEAD_IF_DECLARED if whole else _CLASS_LEAD_IF_MENDING
        elif used is None and readings.declared is not None and (table[labels] < 0).any():
            continue  # it would give the detector a class that does not exist
        by_chance = np.bincount(wanted, minlength=len(table))[other[other >= 0]].sum() / len(wanted)
        beats_chance = hits - by_chance >= _ABOVE_CHANCE * (len(wanted) - by_chance)
        if beats_chance and _lead(other == wanted, right) >= needed:
            best, most = ([change], table[labels]), hits
    if readings.numbered and most < len(wanted) / 2:
        table, votes = _voted_table(given, wanted, labels.max() + 1)
        if votes >= max(_LEAST_VOTES, most, len(wanted) / 3) and (table >= 0).sum() > 1:
            claim = "the sides number their classes in different orders"
            return [Change(claim, "--detection-names FILE (and --truth-names FILE)")], table[labels]
    return best


def _voted_table(given: np.ndarray, wanted: np.ndarray, size: int) -> tuple[np.ndarray, int]:
    """The one-to-one numbering that most pairs of labels agree on, and the votes that confirm it.

    The first vote for each entry is not counted, since any labels would supply that, and nor are
    those that chance would bring.
    """
    pairs, counts = np.unique(np.column_stack((given, wanted)), axis=0, return_counts=True)
    table, votes = np.full(size, -1), 0.0
    for i in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)]:
        if table[pairs[i, 0]] < 0 and pairs[i, 1] not in table:
            table[pairs[i, 0]] = pairs[i, 1]
            by_chance = (given == pairs[i, 0]).sum() * (wanted == pairs[i, 1]).mean()
            votes += counts[i] - max(1, by_chance)
    return table, int(votes)


def _check_for_synonyms(
    dataset: Dataset, sample: Sample, placement: Placement, known: np.ndarray
) -> None:
    """A class that the truth lacks may keep lying on one that the detector never reports."""
    placed = placement.truth_labels >= 0
    found, wanted = sample.detections[placed], placement.truth_labels[placed]
    is_known = known[found.labels]
    if 2 * np.count_nonzero(found.labels == wanted) <= is_known.sum():
        return  # the detector is too weak for its mistakes to mean anything
    detected = np.bincount(dataset.detections.labels, minlength=len(known)) > 0
    pairs = []
    for label in np.unique(found.labels[~is_known]):
        own = found.labels == label
        partner = np.bincount(wanted[own]).argmax()
        agree = own & (wanted == partner)
        often = len(np.unique(found.images[agree])) >= _SYNONYM_IMAGES
        if often and not detected[partner] and agree.sum() >= _SYNONYM_SHARE * own.sum():
            pairs.append(f"{dataset.classes[label]!r} is the truth's {dataset.classes[partner]!r}")
    if pairs:
        raise ValueError(
            f"it looks as if the detections' {', and '.join(pairs[:5])}: their boxes agree, and "
            "neither side has the other's name. Name them alike, or pass --as-given."
        )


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
