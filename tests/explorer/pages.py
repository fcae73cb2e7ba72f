import json
from pathlib import Path
from urllib.parse import parse_qs, urlsplit


def page_data(url):
    return json.loads(parse_qs(urlsplit(url).query)["data"][0])


def read_json(path):
    return json.loads(Path(path).read_text())
