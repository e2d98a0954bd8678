"""A sparse LU factorisation, unrolled in an order that is fixed beforehand."""

from collections.abc import Iterable, Sequence

from jax import lax

from identframe.errors import ModelError
from identframe.symbolic.arithmetic import Scalar

# Beyond this many multiplications, compiling the unrolled code takes many minutes.
MAX_OPERATIONS = 100_000

Entries = dict[tuple[int, int], Scalar]
Column = dict[int, Scalar]


class SparseLU:
    """Pivots on the diagonal, in Markowitz order, for one pattern of non-zeros.

    I/(hγ) − J is diagonally dominant once h is small enough, so a poor pivot costs a
    rejected step and never a wrong answer.
    """

    def __init__(self, indices: Sequence[int], pattern: Iterable[tuple[int, int]]) -> None:
        right: dict[int, set[int]] = {i: set() for i in indices}
        below: dict[int, set[int]] = {i: set() for i in indices}
        for i, j in pattern:
            if i != j:
                right[i].add(j)
                below[j].add(i)
        self.pivots: list[tuple[int, list[int], list[int]]] = []
        operations = 0
        while right:
            pivot = min(right, key=lambda k: len(right[k]) * len(below[k]))
            rows, columns = below.pop(pivot), right.pop(pivot)
            if (operations := operations + len(rows) * len(columns)) > MAX_OPERATIONS:
                raise ModelError(
                    f"The {len(indices)} states are too densely coupled to compile (the "
                    f"limit is {MAX_OPERATIONS:,} operations per factorisation). Give a "
                    "sum that many rates share a state of its own, or use a FunctionModel."
                )
            for i in rows:
                right[i] = (right[i] | columns) - {i, pivot}
            for j in columns:
                below[j] = (below[j] | rows) - {j, pivot}
            self.pivots.append((pivot, sorted(rows), sorted(columns)))

    def factor(self, jacobian: Entries, shift: Scalar) -> Entries:
        """The factors of shift·I − J, in a form that leaves `solve` only to multiply-add.

        Pivots are inverted. The other entries are negated, and divided by their pivot.
        """
        lu = dict(jacobian)
        for k, rows, columns in self.pivots:
            lu[k, k] = lax.div(1.0, lax.sub(shift, lu.get((k, k), 0.0)))
            for i in rows:
                lu[i, k] = lax.mul(lu[i, k], lu[k, k])
                for j in columns:
                    fill = lax.mul(lu[i, k], lu[k, j])
                    lu[i, j] = lax.add(lu[i, j], fill) if (i, j) in lu else fill
            for j in columns:
                lu[k, j] = lax.mul(lu[k, j], lu[k, k])
        return lu

    def solve(self, lu: Entries, right_side: Column) -> Column:
        """The x for which (shift·I − J) x is `right_side`."""
        x = dict(right_side)
        for k, rows, _ in self.pivots:
            for i in rows:
                x[i] = lax.add(x[i], lax.mul(lu[i, k], x[k]))
        order = {k: place for place, (k, _, _) in enumerate(self.pivots)}
        for k, _, columns in reversed(self.pivots):
            x[k] = lax.mul(x[k], lu[k, k])
            # What was found last is added last, so that the rest need not wait for it.
            for j in sorted(columns, key=order.__getitem__, reverse=True):
                x[k] = lax.add(x[k], lax.mul(lu[k, j], x[j]))
        return x
