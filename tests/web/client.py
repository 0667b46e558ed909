"""Asks for the page as a script would, one header at a time."""

import html
import json
import re
import secrets
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from tests.farm import until


@dataclass(frozen=True)
class Reply:
    status: int
    headers: object
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def words(self):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.text)).split())


class Client:
    """Of the address that the page printed. A header that is None is left out."""

    def __init__(self, url):
        self.host, self.token = urlsplit(url).netloc, url.partition("?token=")[2]

    def send(self, method, path, body=None, **headers):
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        given = {name.replace("_", "-"): text for name, text in headers.items() if text}
        with closing(HTTPConnection(self.host, timeout=60)) as connection:
            connection.request(method, path, body, given)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read().decode(errors="replace"))

    def get(self, path, **query):
        return self.send("GET", f"{path}?{urlencode(query, doseq=True)}" if query else path)

    def whole(self, path, **query):
        """The page, once no part of it is still being worked out."""

        def ready():
            reply = self.get(path, **query)
            return 'data-update="soon"' not in reply.text and reply

        return until(ready)

    def post(self, path, fields, **headers):
        kind = "application/x-www-form-urlencoded"
        return self.send("POST", path, urlencode(fields, doseq=True), Content_Type=kind, **headers)

    def upload(self, files, query=""):
        """Its answer's `stay` is the query with which Fill and Launch show these files."""
        mark = secrets.token_hex(8)
        part = '--{}\r\nContent-Disposition: form-data; name="files"; filename="{}"\r\n\r\n{}\r\n'
        body = "".join(part.format(mark, *file) for file in files.items()) + f"--{mark}--\r\n"
        kind = f"multipart/form-data; boundary={mark}"
        return self.send("POST", f"/uploads{query}", body.encode(), Content_Type=kind)
