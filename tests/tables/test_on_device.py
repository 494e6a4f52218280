"""The families with X and y on a GPU, or on its emulator."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from tests.cuda.support import any_gpu
from tests.cuda.test_compile import MEDIUM, NARROW, WIDE, Recorder
from wdbc_gd import LinearRegressor
from wdbc_kernels import get_backend
from wdbc_kernels.losses import FAMILIES, logistic
from wdbc_kernels.losses.offsets import reading_labels

from .support import policies

FRAME, KNOWN = policies(rows=90)
X = FRAME[["age", "power"]].to_numpy()


@pytest.mark.parametrize("scale", [None, 1.0])
def test_targets_and_offsets_on_the_gpu(scale):
    offset = scale and KNOWN.offset.to_numpy()
    expected = sm.GLM(KNOWN.claims, sm.add_constant(X), sm.families.Poisson(), offset).fit().mu
    with any_gpu():
        upload = get_backend("cupy").array_module.asarray
        rows, y, there = upload(X), upload(KNOWN.claims.to_numpy()), scale and upload(offset)
        model = LinearRegressor("poisson", backend="cupy", tol=1e-12).fit(rows, y, offset=there)
        assert_allclose(model.predict(rows, offset=there).get(), expected, rtol=1e-5)
        with pytest.raises(ValueError, match="y holds -1"):
            model.fit(rows, y - 1)


def test_the_formulas_compile():
    recorder = Recorder()
    for dtype in np.float32, np.float64:
        for columns in NARROW, MEDIUM if dtype == np.float32 else WIDE:
            block, w = recorder.place(columns, dtype)
            for loss in *FAMILIES.values(), *map(reading_labels, [logistic, FAMILIES["probit"]]):
                block.loss_grad(loss, w)
    recorder.assert_compiles("sm_80")
