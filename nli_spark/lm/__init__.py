"""N-gram language models: counting, smoothing, leave-one-out, ARPA and KenLM."""
