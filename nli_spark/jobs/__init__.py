"""Each job's flags and its steps. A job imports what it calls when it runs, to start fast."""
