"""Generated photos, and local services through which they are sent."""

import base64
import io
import random
import re
import time

import orjson
from PIL import Image, ImageChops

from bench.rig.services import INSTANT, Services

_DATA_URL = re.compile(rb"data:image/\w+;base64,([A-Za-z0-9+/=]+)")


def _noise(size, coarseness, dice):
    small = (size[0] // coarseness, size[1] // coarseness)
    grain = Image.frombytes("RGB", small, dice.randbytes(3 * small[0] * small[1]))
    return grain.resize(size, Image.Resampling.BICUBIC)


def scene(size):
    """It has detail at every scale, as a photo does, so it stays large when it is shrunk."""
    dice = random.Random(1)
    picture = _noise(size, 200, dice)
    for coarseness, share in ((24, 0.25), (6, 0.15), (2, 0.1)):
        picture = Image.blend(picture, _noise(size, coarseness, dice), share)
    return picture


def photos(count, size, about_bytes, *, from_camera):
    """Different JPEGs of about that size. One `from_camera` lies on its side, and says where it was taken."""
    exif = Image.Exif()
    exif[0x0112], exif[0x8825] = 6, {1: "N", 2: (52.0, 31.0, 12.0)}

    def encoded(picture, quality):
        picture.save(file := io.BytesIO(), "JPEG", quality=quality, exif=exif if from_camera else b"")
        return file.getvalue()

    picture = scene(size)
    quality = min(range(70, 99), key=lambda each: abs(len(encoded(picture, each)) - about_bytes))
    return [encoded(ImageChops.offset(picture, 16 * number, number), quality) for number in range(count)]


class PhotoServices(Services):
    """The model sees images. It decodes each one that it is sent, and counts what was uploaded."""

    def __init__(self):
        super().__init__(1)
        self.model_fields = {"input": ["text", "image"], "contextWindow": 200_000}
        self.uploaded = 0
        # The checksums of the different pictures that the model has seen, and the most in one request.
        self.seen, self.most_at_once = set(), 0
        self.last_request = b""
        self._files, self._next_photo = [], None

    async def show(self, chat, photo):
        """Send a photo with a question as its caption. Returns what `ask` does."""
        self._next_photo = photo
        return await self.ask(chat, INSTANT)

    def _message(self, chat, sender, text):
        message = super()._message(chat, sender, text)
        if photo := self._next_photo:
            self._next_photo = None
            self._files.append(photo)
            name = str(len(self._files) - 1)
            size = {"file_id": name, "file_unique_id": name, "file_size": len(photo), "width": 9, "height": 9}
            message |= {"caption": message.pop("text"), "photo": [size]}
        return message

    async def _bot_api(self, path, body):
        if not path.endswith("/getFile"):
            return await super()._bot_api(path, body)
        self._moved_at, name = time.perf_counter(), orjson.loads(body)["file_id"]
        return {"ok": True, "result": {"file_id": name, "file_unique_id": name, "file_path": name}}

    def _send_file(self, path, writer):
        content = self._files[int(path.rpartition("/")[2])]
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(content) + content)

    async def _complete(self, body, writer):
        self.uploaded += len(body)
        pictures = _DATA_URL.findall(body)
        self.most_at_once = max(self.most_at_once, len(pictures))
        for data in pictures:
            if hash(data) not in self.seen:
                Image.open(io.BytesIO(base64.b64decode(data))).load()
                self.seen.add(hash(data))
        self.last_request = _DATA_URL.sub(b"", body)
        await super()._complete(self.last_request, writer)
