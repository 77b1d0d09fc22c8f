"""The default system on a large corpus: its features stay in shards, where the tasks made them."""
