import re
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from channels.markup import split, units
from channels.messages import Button, File, Reply
from channels.protocol import Capabilities

MARKUPS = ["html", "mrkdwn", "whatsapp", "zoom", "discord", "markdown", "plain"]
BUTTONS = (Button(label="Yes", command="/approve 7"), Button(label="No", command="/deny 7"))


def parts(text, markup="html", limit=4000, **reply):
    return split(Reply(text=text, **reply), Capabilities(max_reply_chars=limit, markup=markup))


def texts(text, markup="html", limit=4000):
    return [part.text for part in parts(text, markup, limit)]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("html", '<b>a</b> <i>b</i> <s>c</s> <code>d&lt;</code> <a href="https://x.io">e</a>'),
        ("mrkdwn", "*a* _b_ ~c~ `d&lt;` <https://x.io|e>"),
        ("whatsapp", "*a* _b_ ~c~ `d<` e (https://x.io)"),
        ("markdown", "**a** *b* ~~c~~ `d<` [e](https://x.io)"),
        ("plain", "a b c d< e (https://x.io)"),
    ],
)
def test_each_platform_gets_its_own_markup(markup, expected):
    assert texts("**a** *b* ~~c~~ `d<` [e](https://x.io)", markup) == [expected]


def test_headings_lists_and_quotes_keep_their_shape():
    source = "# Plan\n\n3. one\n   - deep\n4. two\n\n> said\n> twice\n\nEnd"
    shown = "*Plan*\n\n3. one\n   • deep\n4. two\n\n> said\n> twice\n\nEnd"
    assert texts(source, "whatsapp") == [shown]


@pytest.mark.parametrize(
    "source",
    ["2*3*4", "x**2 + y**2", "see __init__.py", "[1]: https://x.io", "<b>hi</b>", ">" * 30 + " a"],
)
def test_what_only_looks_like_markup_is_shown_as_written(source):
    assert texts(source, "plain") == [source]


@pytest.mark.parametrize("markup", ["mrkdwn", "zoom"])
@pytest.mark.parametrize(
    "source", ["<!channel>", "`<!here>`", "```\n<@U1>\n```", "[all](!everyone)", "&lt;!here&gt;"]
)
def test_model_text_never_mentions_anyone(source, markup):
    assert not re.search("<[!@]", texts(source, markup)[0])


def test_a_link_cannot_mention_a_telegram_user():
    assert texts("[you](tg://user?id=1)") == ["you (tg://user?id=1)"]


def test_literal_markers_are_guarded_but_paths_and_addresses_stay_fit_to_copy():
    assert texts(r"\*not bold\*", "whatsapp") == ["\u2060*\u2060not bold*"]
    fit = "~/a and ~/b, snake_case_name, 2 * 3 * 4"
    assert texts(fit, "whatsapp") == [fit]
    assert texts(r"https://x.io/\_a\_", "whatsapp") == ["https://x.io/_a_"]


def test_a_narrow_table_keeps_its_grid_and_a_wide_one_becomes_records():
    assert texts("|a|bb|\n|-|-|\n|111|2|") == ["<pre>a    bb\n---  --\n111  2</pre>"]
    wide = f"|Name|Note|\n|-|-|\n|Ada|{'x' * 40}|\n|Bo|**y**|"
    assert texts(wide) == [f"Name: Ada\nNote: {'x' * 40}\n\nName: Bo\nNote: <b>y</b>"]


def test_a_cell_without_a_heading_is_kept():
    assert "extra" in texts("|a|b|\n|-|-|\n|1|2|extra|")[0]


def test_text_is_cut_between_paragraphs_before_sentences():
    first, second = "One two three. " * 4 + "End.", "Four five. " * 5 + "End."
    assert texts(f"{first}\n\n{second}", limit=100) == [first, second]


@pytest.mark.parametrize(("markup", "opening"), [("mrkdwn", "```\n"), ("markdown", "```py\n")])
def test_a_code_block_is_reopened_in_each_part_with_its_indentation(markup, opening):
    lines = [f"    line({n})" for n in range(40)]
    cut = texts("```py\n" + "\n".join(lines) + "\n```", markup, 100)
    assert all(text.startswith(opening) and text.endswith("\n```") for text in cut)
    assert [line for text in cut for line in text.split("\n")[1:-1]] == lines


def test_one_enormous_line_of_code_is_cut_and_loses_nothing():
    cut = parts("```\n" + "<" * 50_000 + "\n```")
    assert "".join(part.plain for part in cut) == "<" * 50_000
    assert max(units(part.text) for part in cut) <= 4000


def test_an_emoji_is_never_cut_in_two():
    family = "👩\u200d👩\u200d👧"
    assert {text.replace(family, "") for text in texts(family * 100, limit=100)} == {""}


def test_a_verbatim_reply_is_only_text():
    [part] = parts("**a** <think>b</think>", verbatim=True)
    assert (part.plain, part.formatted) == ("**a** <think>b</think>", False)
    assert part.text == "**a** &lt;think&gt;b&lt;/think&gt;"


def test_a_reply_with_nothing_to_show_has_no_parts():
    assert parts(" \n") == parts("<think>hm</think>") == []


def test_links_go_first_buttons_on_the_last_text_and_files_after():
    file = File(path=Path("a.pdf"), name="a.pdf", mime="application/pdf")
    reply = Reply(text="word " * 25, buttons=BUTTONS, files=(file,), reply_to="1", replaces="2")
    cut = split(reply, Capabilities(max_reply_chars=100, max_buttons=2))
    assert [(part.reply_to, part.replaces, part.buttons, part.file) for part in cut] == [
        ("1", "2", (), None),
        ("", "", BUTTONS, None),
        ("", "", (), file),
    ]


@pytest.mark.parametrize("room", [0, 1])
def test_buttons_that_do_not_fit_are_spelt_out(room):
    capabilities = Capabilities(max_reply_chars=100, max_buttons=room, command_prefix="!")
    [part] = split(Reply(text="Run it?", buttons=BUTTONS), capabilities)
    assert (part.text, part.buttons) == ("Run it?\n\nYes: !approve 7\nNo: !deny 7", ())


SYNTAX = [
    *"*_~`[]()<>&|#\\ \n😀é",
    *["**", "~~", "\n\n", "\n```\n", "\n> ", "\n- ", "\n1. ", "\n    ", "\n|-|-|\n", "<!here>"],
    *["](https://x.io/?a&b)", "![", "long" * 40],
]


@settings(max_examples=400, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    pieces=st.lists(st.sampled_from([*SYNTAX, *"ЖЖЖЮЮЮЯЯЯ"]), min_size=20, max_size=120),
    markup=st.sampled_from(MARKUPS),
    limit=st.integers(60, 300),
)
def test_any_markdown_gives_valid_parts_within_the_limit_and_loses_no_text(pieces, markup, limit):
    # Each Cyrillic piece becomes a character of its own, to be found again.
    words = {n: chr(0x4E00 + n) for n, piece in enumerate(pieces) if piece in "ЖЮЯ"}
    source = "".join(f" {words[n]} " if n in words else piece for n, piece in enumerate(pieces))
    cut = parts(source, markup, limit)

    for part in cut:
        assert part.plain.strip()
        assert max(units(part.text), units(part.plain)) <= limit
        if markup == "html":
            tags = {node.tag for node in ElementTree.fromstring(f"<b>{part.text}</b>").iter()}
            assert tags <= {"b", "i", "s", "a", "code", "pre", "blockquote"}
        if markup in ("mrkdwn", "zoom"):
            assert "<!" not in part.text
        if markup == "mrkdwn":
            assert "<" not in re.sub(r"<https://[^<>|]+\|[^<>]+>", "", part.text)
        if markup in ("mrkdwn", "whatsapp", "zoom"):
            assert part.text.count("```") % 2 == 0
    for shown in ("".join(p.text for p in cut), "".join(p.plain for p in cut)):
        assert set(words.values()) <= set(unquote(shown))
