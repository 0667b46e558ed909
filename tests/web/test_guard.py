"""Who may ask what of the page, on an embedded farm."""

import re
import stat
from urllib.parse import urlencode

import pytest

import gapfarm
from gapfarm.errors import InputError
from gapfarm_orchestrator.web.pages.query import EXAMPLES
from tests.commands import weather
from tests.farm import until
from tests.manual.pages import ROOT, blocks
from tests.mcdm.sweeps import MadeSweep
from tests.web.client import Client

HOSTILE = '"><script>alert(1)</script>'
PAUSE = {"name": "made", "action": "pause"}


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    farm = gapfarm.Farm(home=tmp_path_factory.mktemp("guard"))
    made = MadeSweep(farm.db, [HOSTILE], repeats=1)
    made.join(HOSTILE)
    made.add(HOSTILE, 1, state="failed", worker=HOSTILE, role="screen", note=HOSTILE)
    made.add("Mean", 1, state="queued", worker=HOSTILE)
    with farm.db.write() as connection:
        connection.exec_driver_sql("UPDATE links SET trial = 1 WHERE role = 'screen'")
    return farm


@pytest.fixture(scope="module")
def page(farm):
    with gapfarm.start_ui(farm, port=0, allow_hosts=["Farm.test"]) as page:
        yield page


@pytest.fixture
def owner(page):
    return Client(page.url)


def is_paused(farm):
    return farm.sweep("made").status().state == "paused"


@pytest.mark.parametrize(
    "path", ["/", "/boards", "/jobs/1", "/pictures/x", "/downloads/x/0", "/static", "/?token=é"]
)
def test_nothing_is_shown_without_the_token(owner, path):
    for wrong in (None, "Bearer ", f"Bearer {owner.token[:-1]}"):
        reply = owner.send("GET", path.replace("é", "%C3%A9"), Authorization=wrong)
        assert reply.status == 401 and "made" not in reply.text


def test_it_listens_on_loopback_and_keeps_private_tokens_over_a_restart(farm, page):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=\w{48}", page.url)
    assert Client(page.url).token not in repr(page) + page.read_only_url
    assert stat.S_IMODE((farm.settings.home / "ui.env").stat().st_mode) == 0o600
    with gapfarm.start_ui(farm, port=0) as again:
        assert Client(again.url).token == Client(page.url).token
    with pytest.raises(ConnectionRefusedError):
        Client(again.url).get("/")


def test_a_taken_port_and_a_weak_token_are_refused(farm, owner, monkeypatch):
    with pytest.raises(InputError, match="choose another port"):
        gapfarm.start_ui(farm, port=int(owner.host.partition(":")[2]))
    monkeypatch.setenv("GAPFARM_UI_TOKEN", "secret")
    with pytest.raises(InputError, match="16 or more"):
        gapfarm.start_ui(farm, port=0)


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("farm.test", 200), ("other.test", 400), ("other.test@localhost", 400)],
)
def test_it_answers_only_to_its_own_names(owner, host, status):
    assert owner.send("GET", "/", Host=host).status == status


def test_a_cookie_changes_the_farm_only_from_the_page_itself(farm, owner):
    given = owner.send("GET", f"/?token={owner.token}", Authorization=None).headers["Set-Cookie"]
    assert "HttpOnly" in given and owner.token not in given
    browser = {"Cookie": given.partition(";")[0], "Authorization": None}
    for origin in (None, "null", "http://other.test", "http://127.0.0.1:1"):
        assert owner.post("/sweep/control", PAUSE, Origin=origin, **browser).status == 403
    assert owner.get("/sweep/control", **PAUSE).status == 405
    assert not is_paused(farm)
    owner.post("/sweep/control", PAUSE, Origin=f"http://{owner.host}", **browser)
    assert is_paused(farm)
    with farm.db.write() as connection:  # `resume` would start a worker
        connection.exec_driver_sql("UPDATE sweeps SET paused = false")


@pytest.mark.parametrize("host", ["127.0.0.1:1", "farm.test"])
def test_behind_a_proxy_the_pages_own_script_is_still_told_from_another_site(owner, host):
    """By default nginx sends the address that it forwards to, and with `$host` no port."""
    proxy = {"Host": host, "X_Forwarded_Proto": "https", "Authorization": None}
    given = owner.send("GET", f"/?token={owner.token}", **proxy).headers["Set-Cookie"]
    assert "Secure" in given
    browser, own = proxy | {"Cookie": given.partition(";")[0]}, "https://farm.test:8443"

    def status(**headers):
        return owner.post("/query", {"sql": "SELECT 1"}, **browser, **headers).status

    assert status(Origin=own, Gapfarm_Origin=own) == 200
    assert status(Origin=own) == status(Origin="https://other.test", Gapfarm_Origin=own) == 403
    asking_leave = owner.send("OPTIONS", "/query", Origin="https://other.test", **browser)
    assert not [name for name in asking_leave.headers if name.lower().startswith("access-control")]


def test_the_read_only_address_does_not_demote_the_owners_browser(page, owner):
    def signed_in(token, cookie=None):
        reply = owner.send("GET", f"/?token={token}", Authorization=None, Cookie=cookie)
        return reply.headers["Set-Cookie"].partition(";")[0], reply.words

    guest = Client(page.read_only_url)
    (full, _), (looking, words) = signed_in(owner.token), signed_in(guest.token)
    assert full != looking and "Read-only" in words
    cookie, words = signed_in(guest.token, full)
    assert cookie == full and "keeps its full token" in words
    assert signed_in(owner.token, looking)[0] == full


def test_the_read_only_token_changes_nothing(farm, page):
    guest, fields = Client(page.read_only_url), PAUSE | {"kind": "filled", "worker": HOSTILE}
    for path in ("/sweep/control", "/sweep/retry", "/sweep/prepare", "/boards/drain", "/launch"):
        assert guest.post(path, fields).status == 403
    assert guest.upload({"a.csv": "x"}).status == 403
    assert "must be read-only" in guest.post("/query", {"sql": "DELETE FROM links"}).words
    assert not is_paused(farm) and farm.sweep("made").status().failed == 1
    shown = guest.whole("/sweep/failures", name="made").words
    assert "over 60 s" in shown and "Retry" not in shown


@pytest.mark.parametrize("path", ["/sweep/jobs", "/sweep/failures", "/sweep/race", "/jobs/2"])
def test_names_stay_text(owner, path):
    reply = owner.whole(path, name="made")
    assert HOSTILE in reply.words and HOSTILE not in reply.text
    assert "script-src 'self';" in reply.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/sweep?name=mad", 404, 'did you mean "made"'),
        ("/jobs/99", 404, "No job 99"),
        (f"/jobs/{2**70}", 400, "cannot be read"),
        ("/sweep/jobs?name=made&order=1;--", 200, 'No column "1;--"'),
        ("/static/../guard.py", 404, "No such page"),
        ("/launch?files=..", 200, "no longer has these files"),
    ],
)
def test_a_wrong_address_says_what_is_wrong(owner, path, status, words):
    reply = owner.whole(path)
    assert reply.status == status and words in reply.words


def test_a_large_body_is_refused_before_it_is_sent(owner):
    assert owner.send("POST", "/uploads", Content_Length=str(257 * 2**20)).status == 413
    assert owner.send("POST", "/query", Content_Length=str(2 * 2**20)).status == 413
    assert owner.send("POST", "/uploads", Transfer_Encoding="chunked").status == 411


@pytest.mark.slow
def test_a_launch_takes_no_path_from_the_browser_and_runs_here(farm, owner, tmp_path):
    outside = tmp_path / "outside.csv"
    weather(seed=1).to_csv(outside)
    files = owner.upload({f"{outside}": weather(10).to_csv()}).json["stay"]
    assert owner.upload({"a.csv": "x"}, "?files=../..").status == 400
    assert len(outside.read_text()) > len(weather(19).to_csv())
    paths = dict.fromkeys(("stations", "reference", "marks", "start_from", "params"), outside)
    paths |= {f"{key}@outside.csv": outside for key in ("files", "reference")}
    fields = {"models": "StationFill", "gaps": "faults", "repeats": 1, **paths}
    planning = f"/launch{files}&{urlencode(fields)}"
    assert "already" in owner.post(f"{planning}&name=made", {}).words
    (code := tmp_path / "mine.py").write_text("def fill(frame): pass")
    assert (
        "takes no code" in owner.post(f"{planning}&{urlencode({'models': code})}&name=x", {}).words
    )
    with farm.db.write() as connection:  # The made-up jobs are not for a real worker.
        connection.exec_driver_sql("UPDATE jobs SET state = 'cancelled' WHERE state = 'queued'")
    assert owner.post(f"{planning}&name=here", {}).json["go"] == "/sweep?name=here"
    spec = farm.sweep("here").spec()
    assert spec["stations"][0]["files"] == ["outside.csv"] and str(tmp_path) not in str(spec)
    until(lambda: farm.sweep("here").status().done == 1)
    until(lambda: not farm.worker_statuses())


def test_a_file_that_cannot_be_read_is_called_by_its_name_alone(owner):
    files = owner.upload({"notes.txt": "no table"}).json["stay"]
    for reply in (
        owner.post(f"/launch{files}", {}),
        owner.post(f"/fill/download{files}", {"what": "day"}),
    ):
        assert reply.status == 400 and "notes.txt: " in reply.words
        assert not re.search(r"/notes\.txt|\.toml|stations\[", reply.words)


def test_the_example_queries_are_the_manuals():
    assert set(EXAMPLES.values()) <= {each.code for each in blocks(ROOT / "docs/sql.md", "sql")}
