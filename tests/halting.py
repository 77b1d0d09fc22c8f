"""`python -m tests.halting REGEX JOB ...` halts a job before it writes or removes a path that matches."""

import re
import sys
import threading

from nli_spark.cli import main
from nli_spark.runtime.storage import Location

HALTED = "Halted for the test to kill."


def halting_before(pattern, operation):
    def halting(location):
        if re.search(pattern, location.uri):
            print(HALTED, flush=True)
            threading.Event().wait()
        return operation(location)

    return halting


if __name__ == "__main__":
    for name in ("writing", "delete"):
        setattr(Location, name, halting_before(sys.argv[1], getattr(Location, name)))
    main(sys.argv[2:])
