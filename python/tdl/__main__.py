"""The `tdl` command."""

import os
import signal
import sys

from ._errors import Error
from ._executable import executable


def main() -> None:
    # Python ignores these, and the executable would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(executable(), ["tdl", *sys.argv[1:]])
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
