"""Files on a disk or in a store: paths, outputs that appear whole, and the cache of finished stages."""
