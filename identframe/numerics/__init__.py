"""What plugins share. Every module here is public."""

from identframe.numerics.ranges import from_unit, from_unit_cube, to_unit, unit_slopes

__all__ = ["from_unit", "from_unit_cube", "to_unit", "unit_slopes"]
