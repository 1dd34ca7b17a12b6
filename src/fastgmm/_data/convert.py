"""Data as people hold it, as arrays that the kernel reads. Numeric arrays stay in place."""

import sys
from typing import Any

import numpy as np

DOUBLE, SINGLE = np.dtype(np.float64), np.dtype(np.float32)


def column_names(X: Any) -> list[str] | None:
    """A DataFrame's column names, if they are all text."""
    columns = getattr(X, "columns", None)
    if columns is None:
        return None
    # Iterating over a pandas index of text takes a microsecond a name.
    names = columns.tolist() if hasattr(columns, "tolist") else list(columns)
    return names if all(isinstance(name, str) for name in names) else None


def as_array(X: Any) -> np.ndarray:
    """A two-dimensional array of real numbers, with NaN for whatever is missing."""
    array = X if type(X) is np.ndarray and X.dtype.kind in "fiub" else as_numbers(X)
    check_dimensions(array.shape)
    return _plainly_typed(array)


def as_doubles(values: Any) -> np.ndarray:
    """Aligned, C-contiguous float64, as the kernel takes all but rows. Copied only if need be."""
    array = np.asarray(values, np.float64, order="C")
    if array.dtype is DOUBLE and array.flags.aligned:
        return array
    return _plainly_typed(array if array.flags.aligned else array.copy())


def is_plain_single(values: Any) -> bool:
    """Whether they are an aligned, C-contiguous float32 array."""
    if type(values) is not np.ndarray or values.dtype is not SINGLE:
        return False
    flags = values.flags
    return flags.aligned and flags.c_contiguous


def _plainly_typed(array: np.ndarray) -> np.ndarray:
    """A type that spells out the native byte order survives copies, and the kernel refuses it."""
    dtype = array.dtype
    return array.view(dtype.type) if dtype.byteorder in "<>" and dtype.isnative else array


def check_dimensions(shape: tuple[int, ...]) -> None:
    if len(shape) < 2:
        raise ValueError(
            f"Expected 2D array, got {'1D' if shape else 'scalar'} array instead. Reshape your "
            "data either using array.reshape(-1, 1) if your data has a single feature or "
            "array.reshape(1, -1) if it contains a single sample."
        )
    if len(shape) > 2:
        raise ValueError(
            f"Found array with dim {len(shape)}, but X must be rows by features. For an image's "
            f"pixels, use array.reshape(-1, {shape[-1]})."
        )
    if shape[1] == 0:
        raise ValueError(
            f"Found array with 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def as_numbers(values: Any) -> np.ndarray:
    if hasattr(type(values), "nnz"):  # of the type, since a frame's columns are attributes
        raise TypeError(
            "Sparse data was passed, but dense data is required: a Gaussian has no use for "
            "sparsity. Use '.toarray()' to convert it."
        )
    if hasattr(values, "iloc") and values.ndim == 2:
        return _frame_as_numbers(values)
    if isinstance(values, list | tuple) and np.ma.MaskedArray in set(map(type, values)):
        values = np.ma.stack(values)  # asarray would drop the masks of the rows
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.where(values.mask, np.nan, as_numbers(values.filled(0)))
    array = np.asarray(values)
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if array.dtype.kind not in "OSUT":
        raise ValueError(f"Expected numbers, but got {array.dtype}. Convert it to numbers first.")
    if array.dtype.kind == "O":
        array = np.where(_missing(array), np.nan, array)
    try:
        return array.astype(np.float64)
    except ValueError as error:
        raise ValueError(f"Expected numbers, but found text ({error}).") from None
    except OverflowError:
        raise ValueError("Found an integer too large for float64.") from None


def _frame_as_numbers(frame: Any) -> np.ndarray:
    types = set(frame.dtypes.tolist())
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in types):
        return frame.to_numpy(np.result_type(*types) if types else np.float64)
    single = all(str(dtype).lower() == "float32" for dtype in types)
    array = np.empty(frame.shape, np.float32 if single else np.float64, order="F")
    for j, (name, column) in enumerate(frame.items()):
        if column.dtype.kind in "fiub":
            array[:, j] = column.to_numpy(array.dtype, na_value=np.nan)
            continue
        try:
            array[:, j] = as_numbers(column)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {name!r} is not numeric. {error}") from None
    return array


def as_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = as_numbers(sample_weight)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    check_weights_shape(weights.shape, n_rows)
    weights = as_doubles(weights)
    if n_rows and not 0 <= weights.min() <= weights.max() < np.inf:
        fault = "negative" if np.isfinite(weights).all() else "NaN or infinite"
        raise ValueError(f"sample_weight has {fault} values, but weights are counts of rows.")
    return weights


def as_labels(labels: Any, n_rows: int) -> np.ndarray:
    array = np.asarray(labels)
    if array.shape != (n_rows,):
        raise ValueError(f"labels has shape {array.shape}, but X has {n_rows} rows.")
    if np.ma.is_masked(labels) or _missing(array).any():
        raise ValueError("labels has missing values.")
    return array


def _missing(array: np.ndarray) -> np.ndarray:
    if "pandas" in sys.modules:  # whose NA refuses comparisons
        return sys.modules["pandas"].isna(array)
    return (array != array) | (array == None)  # noqa: E711


def check_weights_shape(shape: tuple[int, ...], n_rows: int) -> None:
    if shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {shape}, but X has {n_rows} rows.")
