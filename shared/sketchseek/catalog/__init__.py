"""File records, annotations and artifacts, published as immutable snapshots in a store."""
