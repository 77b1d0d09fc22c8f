"""`python -m tests.halting REGEX JOB ...` halts a job before it writes or removes a path that matches."""

import re
import sys
import threading

from nli_spark.cli import main
from nli_spark.storage.location import Location

HALTED = "Halted for the test to kill."


def halting_before(pattern, operation):
    def halting(*locations):
        if re.search(pattern, locations[-1].uri):
            print(HALTED, flush=True)
            threading.Event().wait()
        return operation(*locations)

    return halting


if __name__ == "__main__":
    for name in "writing", "delete", "rename_to":
        setattr(Location, name, halting_before(sys.argv[1], getattr(Location, name)))
    main(sys.argv[2:])
