"""How a statistic is brought to a range of a few units before a network reads it."""

import math
from enum import Enum


class Scaling(Enum):
    """A statistic is read as `weight * log(1 + gain * value)`. The values are (gain, weight)."""

    COUNT = 1.0, 0.5
    DECAYED_COUNT = 10.0, 0.4
    SMALL = 1.0, 1.5  # flags, places and counts of a few
    FRACTION = 100.0, 0.5  # shares and weights, where 0.001 and 0.01 differ
    TINY = 3000.0, 0.4  # products of several such
    DURATION = 1.0, 4.0  # and its weight is divided by the logarithm of the training span
    SIGNED = 1e-4, 1e4  # So small a gain leaves a standardised value linear.

    def gain_and_weight(self, span: float) -> tuple[float, float]:
        gain, weight = self.value
        return gain, weight / math.log1p(span) if self is Scaling.DURATION else weight
