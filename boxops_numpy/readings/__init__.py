"""Stops an evaluation whose input makes clearly more sense when it is read another way.

Input rarely says what its numbers mean. Whoever builds a data set lists the other `Readings` that
it allows, and `check` scores them on a sample of images.
"""

from boxops_numpy.readings.alone import check_alone
from boxops_numpy.readings.choices import Readings, Renumbering
from boxops_numpy.readings.verdict import check

__all__ = ["Readings", "Renumbering", "check", "check_alone"]
