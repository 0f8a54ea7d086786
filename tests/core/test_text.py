import pytest

from sketchseek import InputError
from sketchseek.core.text import decode_text


@pytest.mark.parametrize("text", ["5 €", "20 \N{MULTIPLICATION SIGN} 40", "chaise à café", "plain", ""])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
def test_decode_text_round_trips_common_encodings(text, encoding):
    data = f"model,label\r\na.stl,{text}".encode(encoding)
    assert decode_text(data) == f"model,label\r\na.stl,{text}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_decode_text_accepts_empty_file(encoding):
    assert decode_text("".encode(encoding)) == ""


def test_decode_text_prefers_valid_utf8():
    assert decode_text("كرسي,椅子".encode()) == "كرسي,椅子"


def test_decode_text_rejects_other_encodings_instead_of_guessing():
    with pytest.raises(InputError, match="save it as UTF-8"):
        decode_text("モデル、ラベル。椅子、テーブル".encode("shift_jis"))
