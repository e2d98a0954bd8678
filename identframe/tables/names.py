"""Names as people type them: in another case, with a unit, with stray spaces."""

import re
import unicodedata
from collections.abc import Iterable

_UNIT = re.compile(r"[(\[][^()\[\]]*[)\]]$")


def fold(name: object) -> str:
    """What is left of a name once case, spacing and a final period are set aside."""
    if isinstance(name, float) and name.is_integer():
        name = int(name)
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"[\s_]+", " ", text).strip().rstrip(".")


def without_unit(name: object) -> str:
    """``"Time (h)"`` gives ``"time"``."""
    return _UNIT.sub("", fold(name)).strip()


def match(label: object, names: Iterable[str]) -> str | None:
    """The one name that a label stands for, or None. An exact spelling wins.

    Examples
    --------
    >>> match("Glucose (mM)", ["glucose", "insulin"]), match("S", ["s", "S"])
    ('glucose', 'S')
    """
    names = list(dict.fromkeys(names))
    for spelling in (str(label), _UNIT.sub("", str(label)).strip()):
        if spelling in names:
            return spelling
    for folded in (fold(label), without_unit(label)):
        found = [name for name in names if fold(name) == folded]
        if found:
            return found[0] if len(found) == 1 else None
    return None
