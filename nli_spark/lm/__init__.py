"""N-gram language models. Nothing here knows of essays.

To build a model, start at `estimation`. Its arithmetic is in `counts`, `probabilities` and `smoothing`, and
`routing`, `shard` and `shuffle` spread it over tasks. `arpa` reads and writes the files.

To score, start at `loading`, which is KenLM in one process; `scoring` takes that to Spark. `leave_one_out`
scores training texts without building their models.
"""
