"""One fixed basis matrix, from which a linear map gives each resample's features.

Its columns are a constant, each variable standardized with 0 for missing values, and an indicator
for each pattern of missing values. All resamples share the matrix products with it, whatever their
preprocessing.
"""

from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.arrays.grouping import factorize_rows
from fastboot.arrays.jit import kernel
from fastboot.learners.preprocessing.maps import ColumnMaps
from fastboot.learners.preprocessing.table import estimate_medians


class StandardizedBasis(NamedTuple):
    """The basis matrix, and the `center` and `scale` that standardize each variable."""

    #: Shape (rows, 1 + features + masks).
    matrix: Array
    center: Array
    scale: Array
    #: Shape (features, masks): 1 where the mask marks that feature's missing values.
    mask_of_feature: Array

    @classmethod
    def from_matrix(cls, matrix: Array, fill: Array) -> StandardizedBasis:
        """Build the basis of `matrix`. `fill` holds each variable's typical imputed value."""
        n, feature_count = len(matrix), len(fill)
        # An optimization: an approximate center and scale suffice, so a subset is used.
        subset = matrix[:: 1 + n // 2048, :feature_count]
        subset = np.where(np.isnan(subset), fill, subset)
        center = estimate_medians(subset.T)
        scale = np.sqrt(np.mean((subset - center) ** 2, axis=0))
        scale = np.where(scale > 0, scale, 1.0)
        missing_columns = np.flatnonzero(np.isnan(np.ones(n) @ matrix)[:feature_count])
        masks = np.isnan(matrix[:, missing_columns])
        mask_of_feature = np.zeros((feature_count, 0))
        if len(missing_columns):
            patterns, first_columns = factorize_rows([np.packbits(masks.T, axis=1)])
            masks = masks[:, first_columns]
            mask_of_feature = np.zeros((feature_count, len(first_columns)))
            mask_of_feature[missing_columns, patterns] = 1.0
        basis_matrix = np.empty((n, 1 + feature_count + masks.shape[1]))
        _standardize_columns(matrix, center, scale, basis_matrix)
        basis_matrix[:, 1 + feature_count :] = masks
        return cls(basis_matrix, center, scale, mask_of_feature)


class FeatureCoordinates(NamedTuple):
    """The map from the basis to each resample's standardized features.

    The first four arrays have shape (resamples, features). The feature that the estimator receives
    is ``feature_scale * (standardized + origin)``. An unpenalized intercept absorbs `origin`.
    Without one, the standardized feature includes it.
    """

    feature_scale: Array
    origin: Array
    #: The standardized value that is imputed for a missing one.
    fill: Array
    retained_mask: Array
    mask_of_feature: Array
    has_intercept: bool
    is_centered: bool

    @classmethod
    def from_maps(
        cls, basis: StandardizedBasis, maps: ColumnMaps, has_intercept: bool, is_centered: bool
    ) -> FeatureCoordinates:
        feature_scale = maps.slope * basis.scale
        fill = np.nan_to_num((maps.fill - basis.center) / basis.scale)
        origin = maps.transform_values(basis.center) / feature_scale
        return cls(
            feature_scale,
            origin,
            fill,
            maps.retained_mask,
            basis.mask_of_feature,
            has_intercept,
            is_centered,
        )

    def take_resamples(self, selection: Array | slice) -> FeatureCoordinates:
        return FeatureCoordinates(
            self.feature_scale[selection],
            self.origin[selection],
            self.fill[selection],
            self.retained_mask[selection],
            *self[4:],
        )

    @property
    def _is_identity(self) -> bool:
        return self.is_centered and not self.mask_of_feature.size and bool(self.retained_mask.all())

    def expand_coefficients(self, coefficients: Array) -> Array:
        """Convert `coefficients` of shape (resamples, k, 1 + features) to those of the basis."""
        if self._is_identity:
            return coefficients
        coef = coefficients[..., 1:] * self.retained_mask[:, None]
        constant = coefficients[..., :1] * self.has_intercept
        if not self.is_centered:
            constant = constant + coef @ self.origin[..., None]
        return np.concatenate(
            [constant, coef, (coef * self.fill[:, None]) @ self.mask_of_feature], -1
        )

    def project_sums(self, sums: Array) -> Array:
        """Convert the last axis of `sums` from the basis columns to the constant and features."""
        if self._is_identity:
            return sums
        constant, feature_sums = sums[..., :1], self._sum_imputed(sums, self.fill)
        if not self.is_centered:
            feature_sums += constant * self.origin[:, None]
        return np.concatenate(
            [constant * self.has_intercept, feature_sums * self.retained_mask[:, None]], -1
        )

    def project_squares(self, sums: Array, squares: Array) -> Array:
        """Project sums of `squares` of the basis columns, given the `sums` of those columns."""
        if self._is_identity:
            return squares
        constant, feature_sums = sums[..., :1], self._sum_imputed(squares, self.fill**2)
        if not self.is_centered:
            origin = self.origin[:, None]
            feature_sums += origin * (2 * self._sum_imputed(sums, self.fill) + constant * origin)
        return np.concatenate(
            [constant * self.has_intercept, feature_sums * self.retained_mask[:, None]], -1
        )

    def project_products(self, products: Array) -> Array:
        """Project both axes of `products`, the cross products of the basis columns."""
        return self.project_sums(self.project_sums(products).swapaxes(1, 2))

    def _sum_imputed(self, sums: Array, fill: Array) -> Array:
        """Return each feature's entry of `sums`, with `fill` in place of its missing values."""
        end = 1 + len(self.mask_of_feature)
        return sums[..., 1:end] + (sums[..., end:] @ self.mask_of_feature.T) * fill[:, None]

    def to_estimator_units(self, coefficients: Array) -> tuple[Array, Array]:
        """Convert standardized `coefficients` to the estimator's `coef_` and `intercept_`."""
        coef = coefficients[..., 1:] * self.retained_mask[:, None]
        intercepts = coefficients[..., 0] * self.has_intercept
        if self.is_centered:
            intercepts = intercepts - (coef * self.origin[:, None]).sum(axis=-1)
        return coef / self.feature_scale[:, None], intercepts

    def from_estimator_units(self, coef: Array, intercepts: Array) -> Array:
        """Return one resample's standardized coefficients, of shape (outputs, 1 + features)."""
        coef = coef * self.feature_scale
        return np.column_stack([intercepts + self.is_centered * coef @ self.origin[0], coef])


@kernel
def _standardize_columns(X: Array, center: Array, scale: Array, out: Array) -> None:
    """Write 1 to `out[:, 0]`, then each column of `(X - center) / scale`, with 0 for NaN."""
    for i in range(len(X)):
        out[i, 0] = 1.0
        for j in range(len(center)):
            value = (X[i, j] - center[j]) / scale[j]
            out[i, j + 1] = value if value == value else 0.0
