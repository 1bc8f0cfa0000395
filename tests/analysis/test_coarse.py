import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from gabalab.analysis.coarse import coarse_counts, twice_summed


@pytest.mark.parametrize(("steps", "width", "margin"), [(100, 1, 2), (100, 7, 4), (98, 7, 4), (5, 9, 3)])
def test_coarse_counts_are_triangular_bins_under_a_gaussian(steps, width, margin):
    counts = np.random.default_rng(0).poisson(2, (3, steps)).astype(np.int32)
    found = coarse_counts(twice_summed(counts), width, margin, 1.4)
    centres = (np.arange(found.shape[1]) - margin) * width
    triangles = (width - np.abs(np.arange(steps)[:, None] - centres)).clip(0)
    np.testing.assert_allclose(found, gaussian_filter1d(counts @ triangles, 1.4, output=float, mode="constant"))
    assert (triangles.sum(axis=1) == width).all()
