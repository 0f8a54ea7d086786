"""Shape fingerprints and rigid registration, for detecting duplicate models and how they differ."""
