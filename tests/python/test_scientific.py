"""SciPy and scikit-learn give NumPy's results on Weft's arrays, and leave them on their device."""

import os

import numpy as np
import pytest

import weft as xp

os.environ["SCIPY_ARRAY_API"] = "1"  # which SciPy reads as it is imported

sklearn = pytest.importorskip("sklearn")

from scipy import fft, stats  # noqa: E402
from scipy.cluster import vq  # noqa: E402
from sklearn.decomposition import PCA  # noqa: E402
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis  # noqa: E402
from sklearn.linear_model import Ridge  # noqa: E402

LABELS = np.arange(60) % 3
SAMPLES = np.random.default_rng(1).normal(size=(60, 4)) * [1, 2, 3, 4] + LABELS[:, None]
CALLS = {
    "pca": lambda x, y: PCA(2, svd_solver="full").fit_transform(x),
    "ridge": lambda x, y: Ridge(solver="svd").fit(x[:, 1:], x[:, 0]).predict(x[:, 1:]),
    "lda": lambda x, y: LinearDiscriminantAnalysis().fit(x, y).predict_proba(x),
    "fft": lambda x, y: fft.irfft(fft.rfft(x, axis=0) ** 2, axis=0),
    "whiten": lambda x, y: vq.whiten(x),
    "zscore": lambda x, y: stats.zscore(x),
    "skew": lambda x, y: stats.skew(x),
}
# SciPy computes these with NumPy, and puts the result on the default device.
ON_THE_HOST = {
    "kmeans": lambda x, y: vq.kmeans2(x, x[:3, :], minit="matrix")[0],
    "ttest": lambda x, y: stats.ttest_1samp(x, x[:1, :]).pvalue,
}


@pytest.mark.parametrize("name", CALLS | ON_THE_HOST)
def test_a_result_is_numpys(name, device):
    call = (CALLS | ON_THE_HOST)[name]
    with sklearn.config_context(array_api_dispatch=True):
        got = call(xp.asarray(SAMPLES, device=device), xp.asarray(LABELS, device=device))
    assert isinstance(got, xp.Array) and (got.device == device or name in ON_THE_HOST)
    np.testing.assert_allclose(np.asarray(got), call(SAMPLES, LABELS), rtol=1e-9, atol=1e-10, strict=True)
