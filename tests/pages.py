"""Bundles to report on, and a reader of the reports."""

import base64
import csv
import io
import json
import shutil
from html.parser import HTMLParser

from matplotlib.image import imread

from conftest import EXAMPLES
from crownproof import add_to_bundle, conformal

CERTS = EXAMPLES.parent / "certs"
HOSTILE = [
    "<script>document.title='ran'</script>",
    '"><img src="missing.png" onerror="document.title=\'ran\'">',
    "</foreignObject></svg></title></style><iframe src=missing.html>",
    "=1+1 {{ 7 * 7 }} &amp; \u202egnp.exe \x07",
    "W" * 400,
]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.words = [], []
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.lasttag != "style":
            self.words.append(data)

    def all(self, tag=None, style=None):
        return [
            attributes
            for name, attributes in self.elements
            if tag in (None, name) and (style is None or style in attributes.get("class", "").split())
        ]


def pixels(uri):
    return (imread(io.BytesIO(base64.b64decode(uri.partition(",")[2]))) * 255).round().astype(int)


def corpus(folder):
    """By name: each document, its files as `report` takes them, and its verdict."""
    found = {}
    for row in csv.DictReader((folder / "corpus.csv").read_text("utf-8").splitlines()):
        row["network"] = row.get("network", row.get("model"))
        files = {
            role: [folder / name for name in row.get(role, "").split()]
            for role in ("network", "query", "data")
        }
        if not row["expect"]:
            path = row.get("certificate") or row["record"]
            found[path.partition(".json")[0]] = (folder / path, files, row["verdict"])
    return found


PROOFS, RECORDS = corpus(CERTS), corpus(CERTS / "statistics")


def add(bundle, name, requirement="", text=""):
    path, files, _ = (PROOFS | RECORDS)[f"valid/{name}"]
    return add_to_bundle(bundle, path, requirement=requirement, text=text, **files)


def edit(bundle, change):
    """`change` takes the manifest's list of entries."""
    manifest = json.loads((bundle / "manifest.json").read_text())
    change(manifest["predicate"]["entries"])
    (bundle / "manifest.json").write_text(json.dumps(manifest))


def mixed_bundle(bundle):
    """Its requirements are named after the verdicts that they should get."""
    for name, requirements in {
        "example": ["holds", "statistical", "conditional", "vacuous", "open", "violated"],
        "conformal": ["statistical", "conditional"],
        "conditional-certify": ["conditional", "vacuous"],
        "vacuous-box": ["vacuous", "open"],
        "sat-decimal": ["violated"],
    }.items():
        for requirement in requirements:
            add(bundle, name, requirement)
    late = {"name": "late", "requirement": "open", "verdict": "timed-out", "reason": "12% closed"}
    edit(
        bundle,
        lambda entries: entries.extend(
            [late, {"name": "lost", "requirement": "violated", "verdict": "unknown"}]
        ),
    )
    return bundle


def hostile_bundle(folder):
    bundle, (path, files, _) = folder / "<i>bundle", PROOFS["valid/example"]
    for i, text in enumerate(HOSTILE):
        name = "".join(letter for letter in text if letter.isprintable() and letter != "/")[:200]
        query = shutil.copy(files["query"][0], folder / name)
        add_to_bundle(bundle, path, network=files["network"], query=query, requirement=text, text=text)
        claim = conformal({"score": [1, 2, 3], "kind": [text] * 3}, alpha=0.5, group="kind")
        add_to_bundle(bundle, folder / f"{i}.json", data=claim.save(folder / f"{i}.json"), requirement=text)
    edit(
        bundle, lambda entries: entries.extend({"name": t, "verdict": "error", "reason": t} for t in HOSTILE)
    )
    (bundle / "<b>unlisted").write_text("")
    return bundle
