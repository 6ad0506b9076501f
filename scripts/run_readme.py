"""Run the README's Python examples with whatever mcalloc this interpreter has."""

import re
from pathlib import Path

if __name__ == "__main__":
    readme = (Path(__file__).resolve().parents[1] / "README.md").read_text(encoding="utf-8")
    if not (blocks := re.findall(r"^```python\n(.*?)^```", readme, re.M | re.S)):
        raise SystemExit("the README has no example")
    exec(compile("\n".join(blocks), "README.md", "exec"), {"__name__": "__main__"})
