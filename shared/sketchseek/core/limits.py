"""Limits on input size. Each is checked as soon as the amount is known."""

from sketchseek.core.errors import InputError

MAX_FILE_BYTES = 4 << 30
MAX_TRIANGLES = 40_000_000
MAX_INSTANCES = 100_000

MAX_ARCHIVE_MEMBERS = 50_000
MAX_ARCHIVE_BYTES = 16 << 30  # Uncompressed, summed over an archive's models.
MAX_MEMBER_BYTES = 1 << 30
MAX_COMPRESSION_RATIO = 200  # Meshes compress about tenfold. A large member above this is a decompression bomb.

MAX_IMAGE_BYTES = 256 << 20
MAX_PIXELS = 89_000_000
MAX_VECTOR_BYTES = 16 << 20  # Of an SVG file, or of one sketch's strokes as JSON.
MAX_STROKE_POINTS = 1_000_000

MAX_TEXT_LENGTH = 1000  # Characters in a query's text, or in one part name.
MAX_QUERY_PARTS = 64
MAX_JOB_QUERIES = 1000
MAX_PAGE_SIZE = 1000  # Results in one HTTP response.
MAX_REQUEST_BYTES = 1 << 30  # The default of `--max-upload`.


def check_limit(amount: int, limit: int, unit: str, subject: str = "the file") -> None:
    """Raise an `InputError` that names `subject`, `amount` and `limit` if `amount` exceeds `limit`."""
    if amount > limit:
        raise InputError(f"{subject} has {amount:,} {unit}, and the limit is {limit:,}")
