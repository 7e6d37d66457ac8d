"""Any picture becomes one that a model takes, or gets a clear refusal."""

import io
import struct

import pillow_heif
import pytest
from PIL import Image as Pillow

from clawtrio.conversation import Image
from clawtrio.errors import UserError
from clawtrio.media import decoding
from clawtrio.media.child.pictures import convert
from clawtrio.media.picture_formats import is_fit, picture_type
from clawtrio.media.pictures import BadPicture, locate, prepare, store
from tests.support.pictures import BLUE, RED, colour_at, encoded, from_camera, halves, labelled, opened, png

pillow_heif.register_heif_opener()


@pytest.fixture
def converted(tmp_path, monkeypatch):
    """Runs the child's function in this process, since each child takes a third of a second to start."""
    monkeypatch.setattr(Pillow, "MAX_IMAGE_PIXELS", Pillow.MAX_IMAGE_PIXELS)

    def run(content):
        (tmp_path / "source").write_bytes(content)
        convert((str(tmp_path / "source"), str(tmp_path / "copy")))
        (copy,) = tmp_path.glob("copy*")
        assert is_fit(copy.read_bytes())
        return copy.read_bytes()

    return run


@pytest.mark.parametrize("kind", ["JPEG", "HEIF", "AVIF", "WEBP", "PNG", "TIFF"])
def test_a_photo_is_turned_upright_and_loses_its_metadata(converted, kind):
    source = from_camera(kind=kind)
    assert b"CameraMaker" in source and not is_fit(source)
    picture = opened(copy := converted(source))
    assert (picture.size, colour_at(picture, 0.5, 0.2), colour_at(picture, 0.5, 0.8)) == ((32, 64), RED, BLUE)
    assert b"CameraMaker" not in copy and not picture.getexif()


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((kind, "RGB") for kind in ("BMP", "GIF", "JPEG2000", "PPM", "PCX", "QOI", "DDS", "ICO")),
        ("JPEG", "CMYK"),
        ("TIFF", "CMYK"),
    ],
)
def test_other_formats_keep_their_colours(converted, kind, mode):
    source = encoded(halves((64, 64)).convert(mode), kind)
    assert picture_type(source[:32]) and not is_fit(source)
    picture = opened(converted(source))
    assert (colour_at(picture, 0.2, 0.5), colour_at(picture, 0.8, 0.5)) == (RED, BLUE)


def test_16_bits_are_scaled_and_not_clipped(converted):
    source = Pillow.frombytes("I;16", (3, 1), struct.pack("<3H", 0, 16384, 65535))
    assert list(opened(converted(encoded(source, "PNG"))).convert("L").tobytes()) == [0, 63, 255]


def test_black_and_white_lettering_both_show_on_what_was_transparent(converted):
    source = Pillow.frombytes("LA", (3, 1), bytes([0, 255, 0, 0, 255, 255]))
    black, background, white = opened(converted(encoded(source, "PNG"))).convert("L").tobytes()
    assert black + 50 < background < white - 50


def test_the_strips_of_a_large_picture_leave_no_seam(converted):
    source = Pillow.linear_gradient("L").resize((700, 3001))
    picture = opened(converted(encoded(source, "BMP"))).convert("L")
    expected = source.resize(picture.size, Pillow.Resampling.LANCZOS)
    assert picture.size == (467, 2000)
    assert (
        max(abs(a - b) for a, b in zip(picture.tobytes()[::467], expected.tobytes()[::467], strict=True)) <= 1
    )


@pytest.mark.limit("Pictures: A picture that a model gets")
def test_size(converted):
    assert is_fit(encoded(halves((2000, 8)))) and not is_fit(encoded(halves((2001, 8))))
    noise = Pillow.effect_noise((1800, 1350), 100)
    assert len(copy := converted(encoded(noise, quality=90))) <= 512 * 1024
    assert 1_000_000 < opened(copy).width * opened(copy).height <= 2_002_000


@pytest.mark.limit("Pictures: A picture to decode")
def test_pixel_bombs_are_refused_by_their_header(converted):
    jpeg = bytearray(encoded(halves()))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 16_001, 16_000)
    for bomb, limit in ((png(8001, 8000, b""), 64), (png(60_000, 60_000, b""), 64), (jpeg, 256)):
        with pytest.raises(UserError, match=f"more than {limit} million pixels"):
            converted(bomb)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "HEIF", "WEBP", "GIF", "TIFF"])
def test_a_file_that_is_cut_short_is_refused(converted, kind):
    whole = encoded(Pillow.effect_noise((64, 64), 50).convert("RGB"), kind)
    cut = whole[: len(whole) * 2 // 3]
    assert not is_fit(cut)
    with pytest.raises(UserError, match="damaged or incomplete"):
        converted(cut)


def test_metadata_is_noticed_wherever_it_is():
    plain = encoded(halves())
    assert is_fit(plain) and is_fit(encoded(halves(), progressive=True))
    assert not is_fit(plain + from_camera())
    assert not is_fit(plain[:-2] + b"\xff\xfe\0\x06home\xff\xd9")
    assert not is_fit(encoded(halves(), comment="home")) and not is_fit(labelled("a") + b"home")


@pytest.mark.parametrize(
    "text", [b"", b"BMW 320i, serviced", b"P4 is the car park", b"%PDF-1.4", b"%!PS-Adobe"]
)
async def test_what_is_no_picture(tmp_path, text):
    assert await store([text], tmp_path, "key") is None
    assert not list(tmp_path.iterdir())


async def test_a_child_runs_only_for_a_picture_that_needs_it_and_only_once(tmp_path, monkeypatch):
    (photo := tmp_path / "a.heic").write_bytes(from_camera(kind="HEIF"))
    (broken := tmp_path / "b.jpg").write_bytes(from_camera()[:300])
    (fit := tmp_path / "c").write_bytes(encoded(halves()))
    first = await prepare(photo, tmp_path)
    assert opened((tmp_path / first.name).read_bytes()).size == (32, 64)
    with pytest.raises(BadPicture, match="it is damaged"):
        await prepare(broken, tmp_path)

    monkeypatch.delattr(decoding, "decode")
    assert await prepare(photo, tmp_path) == first
    assert await prepare(fit, tmp_path) == Image("", "image/jpeg", "c")
    again = [await store([labelled("a")], tmp_path, key) for key in ("one", "one", "two")]
    assert again[0] == again[1] != again[2] and len(list(tmp_path.iterdir())) == 6


def test_a_name_reaches_nothing_outside_the_folders(tmp_path):
    (own := tmp_path / "own").mkdir()
    (theirs := tmp_path / "theirs.png").write_bytes(labelled("private"))
    (own / "link.png").symlink_to(theirs)
    assert locate(Image("", "", "theirs.png"), [own, tmp_path])
    for name in ("theirs.png", "../theirs.png", str(theirs), "link.png", "", "..", "a\0"):
        assert locate(Image("", "", name), [own]) is None


def test_a_tiff_of_several_pages_is_refused_but_not_one_with_a_preview(converted):
    def tiff(kind):
        first, second = Pillow.new("RGB", (80, 80), RED), Pillow.new("RGB", (8, 8), BLUE)
        second.encoderinfo = {"tiffinfo": {254: kind}}
        first.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=[second])
        return file.getvalue()

    with pytest.raises(UserError, match="several pages"):
        converted(tiff(2))
    assert opened(converted(tiff(1))).size == (80, 80)
