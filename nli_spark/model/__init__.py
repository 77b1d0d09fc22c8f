"""A model folder, and the answers that it gives: in this process, or broadcast to Spark's workers."""
