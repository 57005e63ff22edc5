import base64
import io
from html.parser import HTMLParser
from xml.etree import ElementTree

import pandas as pd
import pytest


class ReportParser(HTMLParser):
    """Collects a report's text, table rows, figure labels and CSV downloads."""

    def __init__(self, path):
        super().__init__()
        self.text, self.rows, self.figure_texts, self.tables, self.in_cell = [], [], [], {}, False
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        url = attributes.get("src") or attributes.get("href") or "#"
        assert url.startswith(("data:", "#")) and tag != "script"
        content = base64.b64decode(url.partition(",")[2])
        if tag == "img":
            texts = ElementTree.fromstring(content).iterfind(".//{*}text")
            self.figure_texts.append({"".join(text.itertext()) for text in texts})
        elif "download" in attributes:
            self.tables[attributes["download"]] = pd.read_csv(io.BytesIO(content))
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text.append(data)
        if self.in_cell:
            self.rows[-1][-1] += data.strip()

    def get_row(self, first_cell):
        return next(row[1:] for row in self.rows if row[0] == first_cell)

    def __contains__(self, text):
        return text in " ".join("".join(self.text).split())


@pytest.fixture
def parse_report():
    return ReportParser
