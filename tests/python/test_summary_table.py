from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt

from ahuber_cpp._results.summary import Summary


def table(labels):
    columns = {"coef": np.array([1.23456789, -2e-9]), "p": [0.5, 0.25]}
    return Summary("Title", {"Rows": 12, "Formula": labels[0]}, labels, columns, [labels[0]], {"p": ".3f"})


def test_text_is_aligned_and_the_frame_keeps_every_digit():
    summary = table(["a", "longer"])
    assert str(summary).splitlines()[4:8] == [
        "          coef      p",
        "---------------------",
        "a       1.2346  0.500",
        "longer  -2e-09  0.250",
    ]
    assert summary.to_frame().loc["a", "coef"] == 1.23456789


def test_names_stay_text():
    name = "<script>a & $b$</script>"
    tags, text = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.handle_data = text.append
    parser.feed(table([name, "b"])._repr_html_())
    assert "script" not in tags
    assert "".join(text).count(name) == 3
    assert "two\\nlines\\x1b" in str(table(["a", "two\nlines\x1b"]))


NAMES = ["a|b", "*x* _y_ `z`", "<b>&amp;", "[t](u) ![i](j)", "$a$ \\ ~~b~~", "1. one", "- item", "# h", "---"]


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_in_markdown(name):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(table([name, "b"]).to_markdown())
    runs = [token.children for token in tokens if token.type == "inline"][1:]
    assert {part.type for run in runs for part in run} == {"text"}
    texts = ["".join(part.content for part in run) for run in runs]
    cells = ["", "coef", "p", name, "1.2346", "0.500", "b", "-2e-09", "0.250"]
    assert texts == ["Rows: 12", f"Formula: {name}", *cells, name]


def test_names_stay_text_in_latex():
    lines = table([r"[a]_1 & 5% \input{b} $c^2$ #<--", "*"]).to_latex().splitlines()
    escaped = r"{[}a{]}\_1 \& 5\% \textbackslash{}input\{b\} \$c\textasciicircum{}2\$ \#\textless{}-{}-"
    assert lines[0] == r"\begin{tabular}{lrr}"
    assert [cell.strip() for cell in lines[4].split(" & ")] == [escaped, "1.2346", r"0.500 \\"]
    assert [cell.strip() for cell in lines[5].split(" & ")] == ["{*}", "$-$2e-09", r"0.250 \\"]
    assert lines[-1].count(escaped) == 2
