"""Draws Markdown on a terminal. Importing rich is slow, so only a terminal pays for it."""

from typing import ClassVar

from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Markdown, MarkdownElement
from rich.text import Text

from cruxd.system.text import clean, one_line


class _Copyable(CodeBlock):
    """Left for the terminal to wrap, so that a long command is still one line when copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(self.text.plain.rstrip(), style="cyan", no_wrap=True, overflow="ignore")


class _Page(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "fence": _Copyable,
        "code_block": _Copyable,
    }


def render(heading: str, text: str, colour: str) -> None:
    page = _Page(clean(text), hyperlinks=False)
    for block in page.parsed:
        for token in (block, *(block.children or ())):
            # Markdown can spell a control character as an entity, so parsed text is cleaned too.
            token.content = clean(token.content)
            if token.type in ("html_block", "html_inline"):  # which rich would leave out
                token.type = "code_block" if token.block else "text"
    console = Console()
    console.rule(Text(one_line(heading), style=f"bold {colour}"), style=colour, align="left")
    console.print(page, crop=False)
    console.print()
