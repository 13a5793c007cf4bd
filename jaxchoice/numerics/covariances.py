"""Whether matrices are covariances, and why not."""

from typing import Any

import numpy as np

from jaxchoice.errors import InputError
from jaxchoice.numerics import linear
from jaxchoice.numerics.arrays import first_place, float_dtype, is_traced, require_finite


def is_covariance(matrix: Any, singular_ok: bool = False) -> Any:
    """For each matrix in `[..., d, d]`, whether it is finite, symmetric and positive (semi)definite."""
    xp = matrix.__array_namespace__()
    eps, eye = np.finfo(matrix.dtype).eps, xp.eye(matrix.shape[-1], dtype=matrix.dtype)
    finite = xp.all(xp.isfinite(matrix), axis=(-2, -1))
    matrix = xp.where(finite[..., None, None], matrix, eye)
    # Judged as correlations, so that the answer does not depend on units.
    variance = xp.diagonal(matrix, axis1=-2, axis2=-1)
    sd = xp.sqrt(xp.where(variance == 0, 1, xp.abs(variance)))
    scaled = matrix / sd[..., None] / sd[..., None, :]
    is_symmetric = xp.all(xp.abs(scaled - scaled.mT) < 1e-3, axis=(-2, -1))
    least = 4 * matrix.shape[-1] * eps * (-64 if singular_ok else 1)
    if xp is np:
        return finite & is_symmetric & (np.linalg.eigvalsh(scaled)[..., 0] > least)
    # Ten times faster, but NumPy's would raise without saying where.
    return finite & is_symmetric & xp.isfinite(linear.cholesky(scaled - least * eye)[..., -1, -1])


def require_covariance(name: str, matrix: Any, singular_ok: bool = False) -> None:
    """Raise unless `matrix` holds covariances or is traced."""
    if is_traced(matrix):
        return
    require_finite(name, matrix)
    matrix = np.asarray(matrix, float_dtype(matrix))
    if matrix.size and not (valid := is_covariance(matrix, singular_ok)).all():
        faulty = matrix[~valid][0]
        if is_covariance(faulty + faulty.T, singular_ok):
            raise InputError(f"{first_place(name, ~valid)} is not symmetric, so it is no positive definite covariance")
        wanted = "positive definite or semidefinite" if singular_ok else "positive definite"
        smallest = np.linalg.eigvalsh((faulty + faulty.T) / 2)[0]
        raise InputError(f"{first_place(name, ~valid)} is not {wanted}: its smallest eigenvalue is {smallest:.3g}")
