"""What plugins share. Every module here is public.

Parameters
    `ranges` (to and from [−1, 1]), `coordinates` (for optimisers), `regions` (in words)
From Jacobians
    `sensitivity` (scaling and error: start here), `subspaces` (SVDs), `linear` (what
    sfim and active share), `information` (Fisher's), `surrogate` (for runs with none)
From runs alone
    the package `manifolds`
Formulas and fits
    `formulas`, `quantities`, `descent`, `trust`, `matching` (fits to given readings)
Writing a plugin
    `checks` (of options), `views` (of a Dataset), `queries` (new points), `arrays`,
    `clock`, `figures`, `threads`
"""

from identframe.numerics.ranges import from_unit, from_unit_cube, to_unit, unit_slopes

__all__ = ["from_unit", "from_unit_cube", "to_unit", "unit_slopes"]
