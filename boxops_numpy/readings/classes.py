"""Whether the detections that lie on truths have their classes under other numbers or names."""

import numpy as np

from boxops_numpy.dataset import Dataset
from boxops_numpy.readings.choices import Change, Readings
from boxops_numpy.readings.sample import Placement, Sample, lead

# The lead that a numbering needs, in detections whose class it explains.
_CLASS_LEAD = 6
_CLASS_LEAD_IF_MENDING = 4  # if it mends three classes, or leaves no detected class unpaired
_CLASS_LEAD_IF_DECLARED = 2  # if it leaves none unpaired, and the truth lists all its classes
_ABOVE_CHANCE = 0.3  # Cohen's kappa of the classes under another numbering
_LEAST_VOTES = 10  # for a numbering that follows no rule
_SYNONYM_IMAGES, _SYNONYM_SHARE = 3, 0.75  # in which, and how often, two names share their boxes
_SUSPECTS = 16  # detections of classes that the truth lacks join the sample


def best_strangers(dataset: Dataset, known: np.ndarray) -> np.ndarray:
    """The best few detections of classes that the truth lacks."""
    if known.all():
        return np.empty(0, int)
    rows = np.flatnonzero(~known.take(dataset.detections.labels))
    if len(rows) <= _SUSPECTS:
        return rows
    return rows[np.argpartition(-dataset.detections.scores[rows], _SUSPECTS)[:_SUSPECTS]]


def which_class(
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
        if beats_chance and lead(other == wanted, right) >= needed:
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


def check_for_synonyms(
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
