"""Fetches the reference corpus: 14 public projects, about 130 MB of Go, Python and JavaScript.

    python scripts/corpus.py [FOLDER]

It needs Debian 12's apt-get with its package lists updated, and npm and pip. It makes three
folders: `full`, with one project in each folder; `subset`, the same less duplicates, generated
files, files over 300 kB and lines over 1,000 characters; and `jsonl`, the subset in two files.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

DEFAULT = Path(__file__).parent.parent / "corpus"
DEBIAN = {
    "go-1.19-src": "golang-1.19-src",
    "go-golang-x-tools": "golang-golang-x-tools-dev",
    "go-google-grpc": "golang-google-grpc-dev",
    "go-github-spf13-cobra": "golang-github-spf13-cobra-dev",
    "go-github-prometheus-client-golang": "golang-github-prometheus-client-golang-dev",
}
NPM = {
    "eslint": "8.57.0",
    "webpack": "5.90.0",
    "three": "0.160.0",
    "lodash": "4.17.21",
    "express": "4.19.2",
    "moment": "2.30.1",
}
PYPI = {"django": "5.0.6", "sympy": "1.12", "rich": "13.7.1"}
LANGUAGES = {".go": "go", ".py": "python", ".js": "javascript"}


def _download(command: list[str], scratch: Path) -> Path:
    """Run a command that leaves one file in an empty folder."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    folder.chmod(0o777)  # apt drops its privileges to download
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return next(folder.iterdir())


def _projects(scratch: Path) -> Iterator[tuple[str, Path]]:
    for name, package in DEBIAN.items():
        archive = _download(["apt-get", "download", "-qq", package], scratch)
        subprocess.run(["dpkg", "-x", archive, scratch / name], check=True)
        yield name, next((scratch / name).glob("usr/share/go*/src"))
    for name, version in NPM.items():
        archive = _download(["npm", "pack", "--silent", f"{name}@{version}"], scratch)
        subprocess.run(["tar", "xzf", archive], cwd=archive.parent, check=True)
        yield f"js-{name}", archive.parent / "package"
    for name, version in PYPI.items():
        pip = [sys.executable, "-m", "pip", "download", "-qq", "--no-deps", "--only-binary=:all:"]
        with zipfile.ZipFile(_download([*pip, f"{name}=={version}"], scratch)) as wheel:
            wheel.extractall(scratch / name)
        yield f"py-{name}", scratch / name


def source_files(root: Path) -> Iterator[tuple[Path, str, str]]:
    """Each UTF-8 source file, with its language and text."""
    for path in sorted(root.rglob("*")):
        if path.suffix in LANGUAGES and path.is_file() and not path.is_symlink():
            try:
                yield path, LANGUAGES[path.suffix], path.read_text("utf-8")
            except UnicodeError:
                continue


def _make_subset(root: Path) -> None:
    seen, rows = set(), []
    for path, _, text in source_files(root / "full"):
        plain = len(text) < 300_000 and max(map(len, text.split("\n"))) <= 1000
        if plain and "DO NOT EDIT" not in text[:2000] and text not in seen:
            seen.add(text)
            name = path.relative_to(root / "full")
            (root / "subset" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "subset" / name).write_text(text, "utf-8")
            rows.append(json.dumps({"id": name.as_posix(), "text": text}) + "\n")
    (root / "jsonl").mkdir()
    for part in range(2):  # datatrove gives each file one task
        (root / "jsonl" / f"part-{part}.jsonl").write_text("".join(rows[part::2]))


def ensure(root: Path = DEFAULT) -> Path:
    if not (root / "full").exists():
        shutil.rmtree(root / "unfinished", ignore_errors=True)
        (root / "unfinished").mkdir(parents=True)
        with tempfile.TemporaryDirectory() as name:
            (scratch := Path(name)).chmod(0o777)
            for project, folder in _projects(scratch):
                shutil.move(folder, root / "unfinished" / project)
        (root / "unfinished").rename(root / "full")
    if not (root / "jsonl").exists():
        _make_subset(root)
    return root.resolve()


if __name__ == "__main__":
    print(ensure(*map(Path, sys.argv[1:2])))
