import os

from ._errors import Error


def executable() -> str:
    """The compiler: `$TDL`, or the one that the package carries, or that of the checkout around it."""
    here = os.path.dirname(os.path.abspath(__file__))
    chosen = os.environ.get("TDL")
    places = [chosen] if chosen else [f"{here}/bin/tdl", f"{here}/../../build/tdl"]
    for place in places:
        if os.path.isfile(place):
            return os.path.realpath(place)
    raise Error(f"cannot find the tdl executable at {' or '.join(map(os.path.abspath, places))}")
