"""Asks a Model Explorer server of the test's own."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlsplit


def ask(port, path, headers=None, body=None):
    """The status, the body and the headers of the answer."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST" if body else "GET", path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers


def page_data(url):
    """The data of a view's page. A short address is followed to the full one."""
    parts = urlsplit(url)
    query = parts.query or urlsplit(ask(parts.port, parts.path)[2]["Location"]).query
    return json.loads(parse_qs(query)["data"][0])
