import numpy as np

from identframe_plugins.formulas.dependencies import _without_needless


def test_of_two_equal_columns_one_is_needless():
    columns = np.array([[[8.0, 8, 8], [0, 0, 0]]])
    (kept,) = _without_needless(columns, np.array([[0, 1, 2]]), np.array([1e-6]))
    assert kept in [(0, 1), (0, 2)]
