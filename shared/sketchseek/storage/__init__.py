"""Immutable key-value stores: a local directory or an S3 bucket."""
