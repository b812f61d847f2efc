"""Read a Word document as it shows with its tracked changes accepted. Mammoth converts it."""

import io
import re
import zipfile
from collections.abc import Iterator
from copy import deepcopy
from typing import BinaryIO

import mammoth
from lxml import etree, html

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
# Mammoth skips these elements, together with the text inside them.
_WRAPPERS = [
    *(_W + name for name in ("fldSimple", "dir", "bdo", "ruby", "rubyBase")),
    _MATH + "oMathPara",
]


def paragraphs(file: BinaryIO) -> Iterator[tuple[int | None, str]]:
    """Each paragraph or table, followed by its notes, as its heading level (if any) and text."""
    package, style_map = _prepared(file)
    converted = mammoth.convert_to_html(
        package,
        style_map=style_map,
        include_default_style_map=False,
        include_embedded_style_map=False,
        convert_image=lambda image: [],
    )
    body = html.fragment_fromstring(converted.value, create_parent=True)
    for line_break in body.iter("br"):
        line_break.text = "\n"
    for link_back in body.xpath("ol/li//a[.='↑']"):
        link_back.drop_tree()
    notes = {f"#{note.get('id')}": _text(note).strip() for note in body.xpath("ol/li")}
    for block in body.xpath("*[not(self::ol)]"):
        marks = [link for link in block.iter("a") if link.get("href") in notes]
        for mark in marks:
            mark.drop_tree()
        level = block.get("data-level")
        yield (None if level is None else int(level)), _text(block)
        yield from ((None, notes[mark.get("href")]) for mark in marks)


def _text(element: html.HtmlElement) -> str:
    if element.tag in ("td", "th", "li"):
        return " ".join(map(_text, element))
    if element.tag != "table":
        return element.text_content()
    rows, lines = element.xpath("tr | thead/tr | tbody/tr"), []
    for number, row in enumerate(rows):
        cells = row.xpath("td | th")
        for column, cell in enumerate(cells):
            # A cell that is merged downwards belongs to each of its rows.
            if (span := int(cell.get("rowspan", 1))) > 1:
                cell.set("rowspan", str(span - 1))
                rows[number + 1].insert(column, deepcopy(cell))
        lines.append(" | ".join(map(_text, cells)))
    return "\n".join(lines)


def _prepared(file: BinaryIO) -> tuple[BinaryIO, str]:
    """A copy of the document in which Mammoth skips no text, and a style map for its headings."""
    package, style_map = io.BytesIO(), []
    with zipfile.ZipFile(file) as original, zipfile.ZipFile(package, "w") as copy:
        for name in original.namelist():
            if name.endswith(".rels") or name == "[Content_Types].xml":
                copy.writestr(name, original.read(name))
            elif name.endswith(".xml") and not name.startswith("customXml/"):
                part = etree.fromstring(original.read(name))
                _expose_text(part)
                style_map += _heading_rules(part)
                copy.writestr(name, etree.tostring(part))
    return package, "\n".join(style_map)


def _expose_text(part: etree._Element) -> None:
    etree.strip_tags(part, *_WRAPPERS)
    for rare, usual in (("cr", "br"), ("ptab", "tab")):
        for element in list(part.iter(_W + rare)):
            element.tag = _W + usual
    for equation in list(part.iter(_MATH + "oMath")):
        # With spaces, so that the fraction 1/2 does not read as 12.
        symbols = " ".join(equation.itertext(_MATH + "t", with_tail=False))
        equation.clear()
        equation.tag, equation.text = _W + "t", symbols
    # Mammoth reads a text box only in the older of its two forms, which not every program writes.
    for drawing in list(part.iter(_W + "drawing")):
        if boxes := drawing.findall(f".//{_W}txbxContent"):
            drawing.tag, drawing[:] = _W + "pict", boxes


def _heading_rules(part: etree._Element) -> Iterator[str]:
    """A rule for each style that is a heading or is based on one.

    Word stores the styles' names in English, whatever language it shows them in.
    """
    styles = {style.get(_W + "styleId"): style for style in part.iterfind(_W + "style")}

    def setting(style: etree._Element | None, tag: str) -> str:
        child = None if style is None else style.find(_W + tag)
        return "" if child is None else child.get(_W + "val", "")

    for style in styles.values():
        name = setting(style, "name")
        for candidate in (name, setting(styles.get(setting(style, "basedOn")), "name")):
            if match := re.fullmatch(r"title|heading (\d)", candidate, re.IGNORECASE):
                quoted = re.sub(r"['\\]", r"\\\g<0>", name)
                yield f"p[style-name='{quoted}'] => p[data-level='{match[1] or 0}']:fresh"
                break
