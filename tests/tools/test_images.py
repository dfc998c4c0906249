import hashlib
import io
import random

import PIL.Image
import pytest

from app.tools.images import MAX_BYTES, BadImage, inspect_image, scale_for_model


def encode(image, format, **options):
    output = io.BytesIO()
    image.save(output, format, **options)
    return output.getvalue()


def noise(size):
    return PIL.Image.frombytes("RGB", size, random.Random(1).randbytes(size[0] * size[1] * 3))


def scaled(data):
    image = scale_for_model(data)
    picture = PIL.Image.open(io.BytesIO(image.data))
    assert image.media_type == PIL.Image.MIME[picture.format] in ("image/jpeg", "image/png")
    assert len(image.data) < MAX_BYTES and max(picture.size) <= 1568
    return picture


@pytest.mark.parametrize("format", ["jpeg", "png", "gif", "webp", "bmp"])
def test_the_bytes_give_the_type_and_a_cut_file_is_refused(format):
    data = encode(noise((64, 48)), format)
    attachment, sha256 = inspect_image(data, 64 * 48), hashlib.sha256(data).hexdigest()
    assert (attachment.media_type, attachment.sha256, attachment.id) == (
        f"image/{format}",
        sha256,
        f"att_{sha256[:32]}",
    )
    assert scaled(data).size == (64, 48)
    with pytest.raises(BadImage, match="cut short"):
        inspect_image(data[: len(data) // 2], 10**6)
    with pytest.raises(BadImage, match="limit of 3071 pixels"):
        inspect_image(data, 64 * 48 - 1)


@pytest.mark.parametrize(
    ("data", "cause"), [(b"", "empty"), (b"cannot capture frame", "cannot capture"), (b"<svg/>", "svg")]
)
def test_what_is_no_image_is_refused_with_its_text(data, cause):
    with pytest.raises(BadImage, match=cause):
        inspect_image(data, 10**6)


@pytest.mark.parametrize(
    ("size", "format", "expected"),
    [((2560, 1440), "jpeg", (1280, 720)), ((2000, 1000), "png", (1568, 784)), ((9000, 1), "jpeg", (1568, 1))],
)
def test_a_large_image_is_scaled_down(size, format, expected):
    assert scaled(encode(PIL.Image.new("RGB", size), format)).size == expected


def test_an_image_that_fits_is_unchanged_unless_it_is_too_heavy():
    small = encode(noise((64, 48)), "png")
    assert scale_for_model(small).data == small
    assert scaled(encode(noise((1568, 1568)), "png", compress_level=0)).format == "JPEG"


def test_a_turned_photograph_reaches_the_model_upright():
    image, exif = PIL.Image.new("L", (80, 40)), PIL.Image.Exif()
    image.paste(255, (0, 0, 40, 40))
    exif[0x0112] = 6  # the left of the stored picture is the top
    picture = scaled(encode(image, "jpeg", exif=exif))
    assert picture.size == (40, 80) and picture.getpixel((20, 10)) > 200 > picture.getpixel((20, 70))


def test_sixteen_bits_and_transparency_keep_their_look():
    assert abs(scaled(encode(PIL.Image.new("I;16", (8, 8), 0x8000), "png")).getpixel((0, 0)) - 128) < 3
    assert min(scaled(encode(PIL.Image.new("RGBA", (8, 8)), "webp")).getpixel((0, 0))) > 250
