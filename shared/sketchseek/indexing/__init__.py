"""Indexing: the plan of pending work, its stages, and their executor on one machine.

Each stage reads from the store, writes to it, and is idempotent. The cluster's workers run the same plan and stages.
"""
