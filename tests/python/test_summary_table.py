from html.parser import HTMLParser

import numpy as np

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
