import re

from vdp_control.figures import panels
from vdp_control.report.page import Chapter, Table, write_page


def test_text_stays_text_and_nothing_is_fetched(tmp_path):
    text = '"><script>{{ 7 * 7 }}</script>'
    blocks = [text, Table([text], [[text], [1 / 3], [None], [12345]]), panels()[0]]
    write_page(tmp_path / "a.html", text, [Chapter(text, blocks)])
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "<script" not in page and page.count("&lt;script&gt;{{ 7 * 7 }}") == 8
    assert re.findall("<td>(.*?)</td>", page)[1:] == ["0.3333", "–", "12,345"]
    assert re.findall(r'(?:src|href)="([#\w]+)', page) == ["#section", "data"]
