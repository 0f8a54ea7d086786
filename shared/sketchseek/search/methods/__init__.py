"""Search methods. Each binds to a snapshot, extracts query features, and scores models with `sketchseek.ranking`."""
