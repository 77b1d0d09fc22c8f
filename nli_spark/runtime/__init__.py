"""Settings, the Spark session, storage and the stage cache."""
