"""Fills in the templates. All text is escaped, unless it is `Markup` that this package made."""

import base64
import hashlib
from collections import Counter
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from crownproof_check.claims import PROVED
from crownproof_check.receipt import versions

from .exhibits import Exhibit
from .findings import VERDICTS, Report, weakest
from .goals import goals_of, runs
from .markup import visible


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined,
        finalize=visible, trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    environment.globals |= {"runs": runs, "PROVED": PROVED, "VERDICTS": VERDICTS}
    environment.filters["grouped"] = "{:,}".format
    return environment.get_template("page.html")


def render(found: Report, exhibits: dict[int, Exhibit]) -> str:
    style = files(__package__).joinpath("templates/page.css").read_text("utf-8")
    requirements = found.requirements
    verdicts = [each.verdict for each in requirements] + ["invalid"] * (found.status == 1)
    return _template().render(
        report=found,
        name=found.source.resolve().name if found.bundle else found.source.name,
        requirements=requirements,
        tally=Counter(each.verdict for each in requirements),
        overall=weakest(verdicts),
        goals=goals_of(requirements),
        exhibits=exhibits,
        versions=versions(),
        style=Markup(style),
        style_digest=Markup(base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()),
    )
