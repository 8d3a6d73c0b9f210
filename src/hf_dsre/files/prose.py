"""The plain text of an HTML, Markdown, Word or PDF file. An empty line parts its paragraphs."""

import re
from collections.abc import Callable
from pathlib import Path

from ..runtime.errors import InputError
from .opening import check_unpacked_size, library_errors, read_whole

_UNREAD = "head, script, style, template, noscript, svg, nav, rt, rp, [hidden]"
_BLOCKS = (
    "address, article, aside, blockquote, caption, dd, div, dt, figcaption, footer, h1, h2, h3, h4, h5, h6, header, "
    "hr, li, main, option, p, pre, section, tr"
)
_PARAGRAPH, _LINE = "\u2029", "\u2028"
_FRONT_MATTER = re.compile(r"\A---\n\w[\w-]*:.*?\n---\n", re.DOTALL)


def _html_text(html: str) -> str:
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(html)
    for node in reversed(page.css(_UNREAD)):
        node.decompose()
    for selector, mark in ((_BLOCKS, _PARAGRAPH), ("br", _LINE), ("td, th", " ")):
        for node in page.css(selector):
            node.insert_before(mark)
            node.insert_after(mark)
    paragraphs = (
        "\n".join(" ".join(line.split()) for line in paragraph.split(_LINE) if line.strip())
        for paragraph in page.text().split(_PARAGRAPH)
    )
    return "\n\n".join(filter(None, paragraphs))


def _html(path: Path) -> str:
    return _html_text(read_whole(path))


def _markdown(path: Path) -> str:
    from markdown_it import MarkdownIt

    parser = MarkdownIt().enable(["table", "strikethrough"])
    return _html_text(parser.render(_FRONT_MATTER.sub("", read_whole(path))))


def _word(path: Path) -> str:
    import mammoth

    with path.open("rb") as file, library_errors(path, "a Word document"):
        check_unpacked_size(path)
        return _html_text(mammoth.convert_to_html(file, convert_image=lambda image: []).value)


def _pdf(path: Path) -> str:
    import pypdfium2

    with library_errors(path, "a PDF file"), pypdfium2.PdfDocument(path) as pages:
        text = "\n".join(page.get_textpage().get_text_range() for page in pages)
    if not text.strip():
        raise InputError(f"{path} holds no text. If it is a scan, run OCR on it first.")
    return text.replace("\r\n", "\n").replace("\ufffe", "")  # which marks a word that a line break cut


READERS: dict[str, Callable[[Path], str]] = {"html": _html, "markdown": _markdown, "word": _word, "pdf": _pdf}
