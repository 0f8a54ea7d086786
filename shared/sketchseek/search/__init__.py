"""Query execution against a snapshot."""
