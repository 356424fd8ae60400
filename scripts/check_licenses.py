"""Count the licence texts that are recognised, and the restricted copies that pass as permissive.

python scripts/check_licenses.py FOLDER

Each file is named for its SPDX id, as in `_licenses` of github.com/github/choosealicense.com.
"""

import re
import sys
from pathlib import Path

from codemill_stages._shared.licenses import PERMISSIVE, file_license, is_allowed

RESTRICTIONS = ("Not for commercial use.", "You must pay the author for each copy.")


def main(folder: Path) -> None:
    paths = sorted(folder.glob("*.txt"))
    right = passed = 0
    for path in paths:
        text = re.sub(r"(?s)\A---\n.*?\n---\n", "", path.read_text("utf-8"))
        found = file_license(text) or "unknown"
        if found.lower().removesuffix("-only") == path.stem.lower():
            right += 1
        else:
            print(f"{path.name}: {found}")
        for term in RESTRICTIONS:
            for changed in (f"{term}\n\n{text}", f"{text}\n\n{term}"):
                passed += is_allowed(file_license(changed), PERMISSIVE)
    print(f"{right} of {len(paths)} recognised. {passed} restricted copies pass as permissive.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
