"""Integrity checks, backups and duplicate detection."""
