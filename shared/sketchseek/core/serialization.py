"""JSON encoding of structs. Unlike msgspec's codecs, it round-trips file names that contain lone surrogates."""

import json

import msgspec


def encode_json(value: object) -> bytes:
    return json.dumps(msgspec.to_builtins(value)).encode()


def decode_json[T](data: bytes, result_type: type[T]) -> T:
    return msgspec.convert(json.loads(data), result_type)
