"""The Spark session, and the one function that runs a step in this process or as Spark tasks."""
