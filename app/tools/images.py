"""Images, typed by their bytes. These functions use the CPU for milliseconds, so run them in a thread."""

import hashlib
import io
import re

import PIL.Image
from PIL import ExifTags

from app.domain.messages import Attachment, Image
from app.domain.values import clean_text

# Every provider takes a JPEG or PNG within these.
MAX_SIDE = 1568
MAX_BYTES = 3_500_000

# A JPEG decodes at half size for a fraction of the work, which is worth a side as short as this.
_MIN_DRAFT_SIDE = 1200
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP")
_MAGIC = re.compile(rb"\xff\xd8\xff|\x89PNG\r\n\x1a\n|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0", re.DOTALL)
_TO_UPRIGHT = {
    2: PIL.Image.Transpose.FLIP_LEFT_RIGHT,
    3: PIL.Image.Transpose.ROTATE_180,
    4: PIL.Image.Transpose.FLIP_TOP_BOTTOM,
    5: PIL.Image.Transpose.TRANSPOSE,
    6: PIL.Image.Transpose.ROTATE_270,
    7: PIL.Image.Transpose.TRANSVERSE,
    8: PIL.Image.Transpose.ROTATE_90,
}


class BadImage(Exception):
    """Bytes that are not a whole image of a size that we take."""


def looks_like_image(data: bytes | bytearray) -> bool:
    return _MAGIC.match(data) is not None


def inspect_image(data: bytes, max_pixels: int) -> Attachment:
    """Raises BadImage."""
    if not looks_like_image(data):
        start = clean_text(data[:100].decode(errors="replace"))
        raise BadImage(
            f"not a JPEG, PNG, GIF, WebP or BMP image: it begins {start!r}" if data else "the image is empty"
        )
    try:
        with PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > max_pixels:
                raise PIL.Image.DecompressionBombError
            media_type = _media_type(image)
            image.draft(None, (1, 1))
            image.load()  # only decoding finds a file that was cut short
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        raise BadImage(f"the image has more than the limit of {max_pixels} pixels") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise BadImage("the image is damaged or cut short") from error
    sha256 = hashlib.sha256(data).hexdigest()
    return Attachment(f"att_{sha256[:32]}", media_type, sha256)


def scale_for_model(data: bytes) -> Image:
    """An inspected image, upright and within every provider's limits. One that is so already is unchanged."""
    with PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as image:
        orientation = _orientation(image)
        fits = max(image.size) <= MAX_SIDE and len(data) < MAX_BYTES
        portable = image.format in ("JPEG", "PNG") and image.mode in ("RGB", "RGBA", "L", "P")
        if fits and portable and orientation is None:
            return Image(_media_type(image), data)

        scale = min(1, _MIN_DRAFT_SIDE / max(image.size))
        image.draft(None, (max(1, int(image.width * scale)), max(1, int(image.height * scale))))
        picture = _opaque(image)
        picture.thumbnail((MAX_SIDE, MAX_SIDE), PIL.Image.Resampling.HAMMING)
        if orientation is not None:
            picture = picture.transpose(orientation)
        output = io.BytesIO()
        picture.save(output, "JPEG", quality=85)
        return Image("image/jpeg", output.getvalue())


def _media_type(image: PIL.Image.Image) -> str:
    # Pillow calls a phone's JPEG, with its extra frames, MPO.
    return "image/jpeg" if image.format == "MPO" else f"image/{image.format}".lower()


def _orientation(image: PIL.Image.Image) -> PIL.Image.Transpose | None:
    try:
        return _TO_UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # broken EXIF does not spoil the picture
        return None


def _opaque(image: PIL.Image.Image) -> PIL.Image.Image:
    if image.mode.startswith("I"):  # 16 bits a pixel, as a thermal camera gives; converting would clip it
        return image.convert("I").point(lambda level: level / 256).convert("L")
    if image.has_transparency_data:
        white = PIL.Image.new("RGBA", image.size, "white")
        return PIL.Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("RGB", "L") else image.convert("RGB")
