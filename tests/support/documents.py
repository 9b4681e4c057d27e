"""Small images and PDFs, made on the spot."""

import io
import random
import struct
import zlib

from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject


def png(width=40, height=30, seed=0, padding=b""):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    row = b"\0" + random.Random(seed).randbytes(width)
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    chunks = [(b"IHDR", header), (b"paDd", padding), (b"IDAT", zlib.compress(row * height))]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*one) for one in [*chunks, (b"IEND", b"")])


def pdf(pages, bookmarks=(), password=None):
    """A page is a list of lines, or a content stream. A bookmark is a depth, a title and a page."""
    writer = PdfWriter()
    font = _names(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
    for lines in pages:
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = _names(Font=_names(F=font))
        stream = StreamObject()
        stream.set_data(lines if isinstance(lines, bytes) else _drawn(lines))
        page.replace_contents(stream.flate_encode())
    parents = {}
    for depth, title, number in bookmarks:
        parents[depth] = writer.add_outline_item(
            title=title, page_number=number - 1, parent=parents.get(depth - 1)
        )
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(file := io.BytesIO())
    return file.getvalue()


def _drawn(lines):
    shown = "".join(f"({line}) Tj 0 -12 Td " for line in lines)
    return f"BT /F 10 Tf 20 780 Td {shown}ET".encode()


def _names(**entries):
    return DictionaryObject(
        (NameObject(f"/{key}"), NameObject(value) if isinstance(value, str) else value)
        for key, value in entries.items()
    )
