"""Input series for the tests of recurrence quantification."""

import numpy as np


def make_series(*shape, seed=0, is_smooth=False, missing_fraction=0.0):
    """Return integer bounds, whose squared distances under K4 and K5 are exact in any dtype."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(*shape, 2))
    x = np.round(0.15 * x.cumsum(-2) if is_smooth else x)
    x[rng.random(x.shape) < missing_fraction] = np.nan
    return x
