"""Generation of a cluster's secrets."""

import base64
import secrets
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def generate_secrets() -> dict[str, str]:
    """Return environment variables whose values need no quoting in a shell, a URL or an `.env` file."""
    return {
        "AWS_ACCESS_KEY_ID": secrets.token_hex(10),
        "REDIS_PASSWORD": secrets.token_hex(20),
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20),
        "SKETCHSEEK_READ_TOKEN": secrets.token_hex(20),
        "SKETCHSEEK_WRITE_TOKEN": secrets.token_hex(20),
        "SKETCHSEEK_DASK_TLS": base64.b64encode(_generate_tls_identity()).decode(),
    }


def _generate_tls_identity() -> bytes:
    """Return a private key followed by its self-signed certificate, valid for ten years, in PEM format."""
    private_key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "sketchseek-dask")])
    now = datetime.now(UTC)
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=private_key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=3650),
    ).sign(private_key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    key_pem = private_key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return key_pem + certificate.public_bytes(pem)
