"""Counts the checker's lines: all of them, and those that are not blank, comment or docstring."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "checker/crownproof_check"
RULES = {"balls", "context", "curves", "duties", "exact", "inequality", "network", "rules", "tree"}
QUERIES = {"declarations", "forms", "problem", "query", "vnnlib"}
MODELS = {"affine", "onnx_reader", "rounding", "support", "operators", "constants", "nonlinear", "piecewise"}
MODELS |= {"resize", "shapes", "windows"}
BUNDLES = {"bundle", "manifest", "shards"}
TOP = list(PACKAGE.glob("*.py"))


def count(path: Path) -> tuple[int, int]:
    lines = path.read_text().splitlines()
    docstrings = {
        number
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        for number in range(node.lineno, node.end_lineno + 1)
    }
    code = [line for number, line in enumerate(lines, 1) if number not in docstrings]
    return sum(line.strip()[:1] not in ("", "#") for line in code), len(lines)


print("| Part | Code | All lines |\n|---|---|---|")
for part, paths in (
    ("Proof-tree rules and their arithmetic", [path for path in TOP if path.stem in RULES]),
    ("The reader of models", [path for path in TOP if path.stem in MODELS]),
    ("The reader of queries", [path for path in TOP if path.stem in QUERIES]),
    ("All that a certificate's check loads", [path for path in TOP if path.stem not in BUNDLES]),
    ("Statistical records, with the table reader", PACKAGE.glob("statistics/*.py")),
    ("Bundles and shards", [path for path in TOP if path.stem in BUNDLES]),
):
    counts = list(map(count, paths))
    print(f"| {part} | {sum(code for code, _ in counts):,} | {sum(total for _, total in counts):,} |")
