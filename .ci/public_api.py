"""Lists the public API of the `ziplake` crate from the pages of `cargo doc`, which leave out what is hidden."""

import argparse
import html
import re
from collections.abc import Iterator
from pathlib import Path

# Blanket implementations and aliased types are other crates', and most automatic traits change with the compiler.
BLANKET = 'id="blanket-implementations"'
ALIASED = 'id="aliased-type"'
AUTOMATIC = 'id="synthetic-implementations"'
PROMISED = re.compile(r"\b(Send|Sync) for ")
HEADER = re.compile(r'<pre class="rust item-decl">(.*?)</pre>|<h[34] class="code-header">(.*?)</h[34]>', re.DOTALL)


def plain(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|<a [^>]*tooltip.*?</a>", "", markup)
    return html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</?div[^>]*>", "\n", markup))).strip()


def signatures(page: str) -> Iterator[str]:
    """An item's declaration, its own methods and constants, and the traits that it implements."""
    explicit, _, automatic = page.partition(ALIASED)[0].partition(BLANKET)[0].partition(AUTOMATIC)
    for declaration, header in HEADER.findall(explicit):
        line = " ".join(plain(header).split()).replace("( ", "(").replace(", )", ")")
        if declaration:
            yield plain(declaration)
        elif line.startswith("impl") and "StructuralPartialEq" not in line:
            yield line
        elif line.startswith(("pub ", "type ")):
            yield f"    {line}"
    yield from (plain(header) for _, header in HEADER.findall(automatic) if PROMISED.search(plain(header)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=Path, help="target/doc/ziplake")
    pages: Path = parser.parse_args().pages
    for export in re.findall(r'id="reexport\.[^"]*"><code>(.*?)</code>', (pages / "index.html").read_text()):
        print(plain(export))
    # From the index of all items, as the folder may also hold pages of items that are gone.
    for link in re.findall(r'<li><a href="([^"#]*\.[^"#]*\.html)">', (pages / "all.html").read_text()):
        print(f"\n// {link.removesuffix('.html')}", *signatures((pages / link).read_text()), sep="\n")


if __name__ == "__main__":
    main()
