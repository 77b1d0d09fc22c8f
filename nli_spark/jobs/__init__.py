"""One module a job: its flags and what it does."""
