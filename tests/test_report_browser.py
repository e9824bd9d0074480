"""Reports in headless Chromium, from files that these tests write. They skip where it is not installed."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import crownproof
from pages import HOSTILE, add, hostile_bundle, mixed_bundle

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", *["--no-sandbox"] * (os.geteuid() == 0),
]  # fmt: skip
# A report cannot run a script, so a page around it does the measuring.
PROBE = """<!DOCTYPE html><body><script>
async function measure(width) {
  const frame = Object.assign(document.createElement("iframe"), {src: "report.html", width, height: 800});
  await new Promise(done => { frame.onload = done; document.body.append(frame); });
  const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
  const edge = page.documentElement.clientWidth;
  return {
    title: page.title,
    overflow: page.documentElement.scrollWidth - edge,
    outside: all("main *").filter(each => each.getBoundingClientRect().right > edge + 1).length,
    styled: getComputedStyle(page.querySelector(".answer")).display,
    broken: all("img").filter(each => !each.naturalWidth).length,
    active: all("script, iframe, object, embed, link, form, [onerror]").length,
    requests: frame.contentWindow.performance.getEntriesByType("resource").length,
  };
}
Promise.all([360, 680, 1280].map(measure)).then(found => document.body.textContent = JSON.stringify(found));
</script>"""

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not installed")
needs_poppler = pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not installed")


def chromium(page, *options):
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={page.parent / 'profile'}", *options, page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=180).stdout


def measure(folder):
    (folder / "probe.html").write_text(PROBE)
    options = ["--allow-file-access-from-files", "--virtual-time-budget=20000", "--dump-dom"]
    return json.loads(
        html.unescape(re.search(r"<body>(.*)</body>", chromium(folder / "probe.html", *options))[1])
    )


def printed(page):
    """What pdfinfo says, and the text."""
    chromium(page, "--no-pdf-header-footer", f"--print-to-pdf={page.with_suffix('.pdf')}")
    return [
        subprocess.run(command, capture_output=True, text=True, check=True, cwd=page.parent).stdout
        for command in (["pdfinfo", "report.pdf"], ["pdftotext", "-raw", "report.pdf", "-"])
    ]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """Hostile names, every verdict, and every kind of record."""
    folder = tmp_path_factory.mktemp("browser")
    bundle = mixed_bundle(hostile_bundle(folder))
    for name in ("plan-distance", "scenario-a-priori", "validation-attempts", "combination-proof-and-error"):
        add(bundle, name)
    crownproof.report(bundle, out=folder / "report.html")
    return folder / "report.html"


def test_nothing_runs_loads_or_overflows(page):
    calm = dict.fromkeys(["overflow", "outside", "broken", "active", "requests"], 0)
    assert measure(page.parent) == [calm | {"title": "conditional bundle: <i>bundle", "styled": "flex"}] * 3


def test_the_policy_would_stop_markup_that_got_through(page, tmp_path):
    (tmp_path / "real.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    text = page.read_text("utf-8").replace("</main>", f'{HOSTILE[0]}<img src="real.svg"></main>')
    (tmp_path / "report.html").write_text(text, "utf-8")
    found = measure(tmp_path)[0]
    assert (found["title"], found["broken"]) == ("conditional bundle: <i>bundle", 1)


@needs_poppler
def test_it_prints_on_a4_with_nothing_lost(page):
    about, text = printed(page)
    assert "(A4)" in about
    text = "".join(text.split())
    source = html.unescape(page.read_text("utf-8"))
    wanted = re.findall(r"\b[0-9a-f]{64}\b", source) + re.findall(r"<(?:h2|h4|figcaption)>([^<]+)<", source)
    wanted += ["conditional bundle", "timed-out", "12% closed", "G0", HOSTILE[0]]
    assert [each for each in wanted if "".join(each.split()) not in text] == []


@needs_poppler
def test_each_printed_page_of_an_invalid_bundle_says_so(tmp_path):
    entry = add(bundle := tmp_path / "bundle", "example")
    (bundle / entry.evidence).unlink()
    crownproof.report(bundle, out=tmp_path / "report.html")
    pages = printed(tmp_path / "report.html")[1].split("\f")[:-1]
    assert len(pages) > 1
    assert all("INVALID" in page for page in pages)
