"""Tells a rig's own pulses from the other marks in a trigger stream."""

import numpy as np
from numpy.typing import NDArray

from evtrack.events import FALLING_EDGE, PULSE, RISING_EDGE, Triggers

# AEDAT4's kinds 4 and 5 are the edges of the camera's own signal generator, which a rig may use just as well.
SIGNAL_KINDS = RISING_EDGE, FALLING_EDGE, PULSE, 4, 5


def external_times_us(triggers: Triggers) -> NDArray[np.int64]:
    """The times of TTL edges and pulses, without gap marks and the four marks that a DAVIS gives every frame."""
    return triggers["t_us"][np.isin(triggers["kind"], SIGNAL_KINDS)]
