"""What mkdocs.yml needs beyond MkDocs: fresh references, the source files that pages link to, and colours for code."""

import itertools
import re
from pathlib import Path

from manual import references
from manual.blocks import ROOT
from manual.source import Unexplained
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, InclusionLevel
from pygments.formatters import HtmlFormatter

_LINK_OUT = re.compile(r"\]\(\.\./([^)#]+)\)")


def on_files(files, config):
    """A link out of docs/ works in the repository. For the site, the file that it names becomes a page."""
    pages = files.documentation_pages()
    for path in {path for page in pages for path in _LINK_OUT.findall(page.content_string)}:
        if not (ROOT / path).is_file():
            raise PluginError(f"a page links to ../{path}, which is no file")
        listing = File.generated(config, _page_of(path), content=_listing(path), inclusion=InclusionLevel.NOT_IN_NAV)
        files.append(listing)
    styles = HtmlFormatter(style="friendly").get_style_defs(".codehilite")
    files.append(File.generated(config, "code.css", content=styles))
    return files


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri in references.PAGES:
        try:
            markdown = references.current(page.file.src_uri, markdown)
        except Unexplained as error:
            raise PluginError(str(error)) from None
    return _LINK_OUT.sub(lambda link: f"]({_page_of(link[1])})", markdown)


def on_page_content(html, **_):
    return re.sub(r"(?s)<table>.*?</table>", lambda table: _labelled(table[0]), html)


def _labelled(table: str) -> str:
    """Each cell gets its column's heading, which a narrow screen shows beside it."""
    headings = itertools.cycle(re.findall(r"<th>(.*?)</th>", re.sub(r'</?(code|a)\b.*?>|"', "", table)))
    table = table.replace(r"\|", "|")  # GitHub needs a cell's bar escaped, and Python-Markdown keeps the backslash
    return re.sub("<td>", lambda _: f'<td data-heading="{next(headings)}">', table)


def _page_of(path: str) -> str:
    return f"source-{path.replace('/', '-').removesuffix('.md')}.md"


def _listing(path: str) -> str:
    text = (ROOT / path).read_text("utf-8")
    if path.endswith(".md"):
        return text.replace("](docs/", "](")
    language = Path(path).suffix.removeprefix(".").replace("yml", "yaml") or "text"
    return f"# {path}\n\n````{language}\n{text}\n````\n"
