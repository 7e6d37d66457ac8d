"""Makes any picture into a small, upright and opaque JPEG or PNG that has no metadata."""

import io
import math
import warnings
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from PIL import ExifTags, Image, ImageSequence

from clawtrio.errors import UserError
from clawtrio.files import write_atomic
from clawtrio.media.picture_formats import COPY_SUFFIXES, HEAD_BYTES, MAX_BYTES, MAX_SIDE, picture_type

# Model servers shrink a picture to about this themselves.
TARGET_PIXELS = 2_000_000
# The most that is decoded. A JPEG may have more, since it is decoded at down to an eighth of its sides.
MAX_PIXELS = 64_000_000
MAX_JPEG_PIXELS = 256_000_000

_STRIP_PIXELS = 500_000
_MAX_FRAMES = 16
_PREVIEW_OR_MASK = 0b101
_PHOTOS = ("image/jpeg", "image/heic", "image/avif")
# Pillow's names for the formats. It is given no choice, since some of its readers start other programs.
_READERS = {"pnm": "PPM", "jp2": "JPEG2000"}
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def convert(paths: tuple[str, str]) -> str:
    """Takes the source, and the copy's path without its suffix. Returns the copy's MIME type."""
    source, stem = paths
    with Path(source).open("rb") as file:
        source_type = picture_type(file.read(HEAD_BYTES)) or ""
    Image.MAX_IMAGE_PIXELS = MAX_JPEG_PIXELS // 2  # Pillow refuses at twice this.
    warnings.simplefilter("ignore")
    try:
        picture = _read_heif(source) if source_type == "image/heic" else _read(source, source_type)
    except Image.DecompressionBombError:
        raise _too_large(MAX_JPEG_PIXELS if source_type == "image/jpeg" else MAX_PIXELS) from None
    except (MemoryError, UserError):
        raise
    except Exception as error:
        # The decoders raise errors of many types, and report a lack of memory as one of them.
        if "memory" in str(error).lower():
            raise MemoryError from None
        raise UserError("it is damaged or incomplete. Send it again, as a JPEG or PNG") from None
    mime_type, content = _encoded(picture, is_photo=source_type in _PHOTOS)
    try:
        write_atomic(Path(stem + COPY_SUFFIXES[mime_type]), content)
    except OSError as error:
        raise UserError(f"its copy cannot be stored ({error.strerror})") from None
    return mime_type


def _too_large(limit: int) -> UserError:
    return UserError(f"it has more than {limit // 10**6} million pixels. Send a smaller copy")


def _target(size: tuple[int, int]) -> tuple[int, int]:
    scale = min(1, MAX_SIDE / max(size), math.sqrt(TARGET_PIXELS / math.prod(size)))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _read(source: str, mime_type: str) -> Image.Image:
    kind = mime_type.removeprefix("image/")
    with Image.open(source, formats=[_READERS.get(kind, kind.upper())]) as whole:
        if kind == "tiff" and _has_more_pages(whole):
            raise UserError("it has several pages, and a picture can show only one. Send it as a PDF")
        # A JPEG that comes out a little smaller than the target takes a quarter of the memory.
        width, height = _target(whole.size)
        whole.draft(None, (math.ceil(width * 0.9), math.ceil(height * 0.9)))
        if math.prod(whole.size) > MAX_PIXELS:
            raise _too_large(MAX_PIXELS)
        # Loading a TIFF turns it upright, so the orientation is read afterwards.
        whole.load()
        turn = _UPRIGHT.get(_orientation(whole))
        if whole.mode in ("I", "F") or whole.mode.startswith("I;16"):
            whole = _as_8_bits(whole)  # type: ignore[assignment]
        small = _shrunk(whole.size, lambda top, bottom: whole.crop((0, top, whole.width, bottom)))
        whole.close()
    return small if turn is None else small.transpose(turn)


def _has_more_pages(tiff: Image.Image) -> bool:
    """A TIFF's further images may also be previews or masks, which it marks as such."""
    kinds = [
        each.getexif().get(ExifTags.Base.NewSubfileType, 0)
        for each in islice(ImageSequence.Iterator(tiff), _MAX_FRAMES)
    ]
    tiff.seek(0)
    return any(not kind & _PREVIEW_OR_MASK for kind in kinds[1:])


def _orientation(picture: Image.Image) -> int:
    try:
        return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, OSError):
        return 1


def _read_heif(source: str) -> Image.Image:
    """libheif turns it upright. Its pixels are read in place, since Pillow's copy would be larger still."""
    import pillow_heif

    pillow_heif.options.DECODE_THREADS = 1
    heif = pillow_heif.open_heif(source)
    if math.prod(heif.size) > MAX_PIXELS:
        raise _too_large(MAX_PIXELS)
    pixels, stride = memoryview(heif.data), heif.stride

    def rows(top: int, bottom: int) -> Image.Image:
        strip = pixels[top * stride : bottom * stride]
        return Image.frombytes(heif.mode, (heif.size[0], bottom - top), strip, "raw", heif.mode, stride)

    return _shrunk(heif.size, rows)


def _as_8_bits(grey: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip all values above 255 to white."""
    grey = grey if grey.mode == "F" else grey.convert("I")
    brightest = grey.getextrema()[1]
    assert not isinstance(brightest, tuple)
    scale = 255 / (brightest or 1)
    return grey.point(lambda value: value * scale).convert("L")


def _shrunk(size: tuple[int, int], rows: Callable[[int, int], Image.Image]) -> Image.Image:
    """Works in strips, so that no second copy is made at full size. `rows` takes a top and a bottom."""
    small = Image.new("RGB", _target(size))
    ratio = size[1] / small.height
    step = max(1, int(_STRIP_PIXELS / size[0] / ratio))
    # The filter reads this many rows beyond a strip.
    margin = math.ceil(3 * ratio)
    for start in range(0, small.height, step):
        end = min(start + step, small.height)
        top, bottom = max(0, int(start * ratio) - margin), min(size[1], int(end * ratio) + 1 + margin)
        box = (0, start * ratio - top, size[0], min(end * ratio, size[1]) - top)
        strip = _opaque(rows(top, bottom)).resize((small.width, end - start), Image.Resampling.LANCZOS, box)
        small.paste(strip, (0, start))
    return small


def _opaque(picture: Image.Image) -> Image.Image:
    """On light grey, where both black and white lettering can be read."""
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    background = Image.new("RGBA", picture.size, (200, 200, 200))
    return Image.alpha_composite(background, picture.convert("RGBA")).convert("RGB")


def _encoded(picture: Image.Image, *, is_photo: bool) -> tuple[str, bytes]:
    """A drawing or a screenshot stays lossless if it fits."""
    if not is_photo:
        picture.save(output := io.BytesIO(), "PNG")
        if output.tell() <= MAX_BYTES:
            return "image/png", output.getvalue()
    while True:
        for quality in (85, 70, 55):
            picture.save(output := io.BytesIO(), "JPEG", quality=quality)
            if output.tell() <= MAX_BYTES:
                return "image/jpeg", output.getvalue()
        picture.thumbnail((max(picture.size) * 3 // 4,) * 2)
