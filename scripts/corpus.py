"""Fetches the reference corpus: 14 public projects, about 130 MB of Go, Python and JavaScript.

    python scripts/corpus.py [FOLDER]

It needs Debian 12's apt-get with its package lists updated, and npm and pip. It makes four
folders: `full`, with one project in each folder; `subset`, the same less duplicates, generated
files, files over 300 kB and lines over 1,000 characters; `jsonl`, the subset in two files; and
`languages`, with projects in fifteen more languages, which the speed benchmarks leave out.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from functools import cache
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

#: The folders of `languages`, each named LANGUAGE-project: where it is from, and its package.
MORE = {
    "c-libuv": ("debian_source", "libuv1"),
    "c-zlib": ("debian_source", "zlib"),
    "c++-fmt": ("debian_source", "fmtlib"),
    "c++-leveldb": ("debian_source", "leveldb"),
    "c#-react-native-windows": ("npm", "react-native-windows@0.57.2"),
    "dart-flet-charts": ("pypi", "flet-charts==0.80.0"),
    "dart-flet-map": ("pypi", "flet-map==0.80.0"),
    "haskell-aeson": ("debian_source", "haskell-aeson"),
    "java-capacitor": ("npm", "@capacitor/android@6.1.2"),
    "java-react-native-svg": ("npm", "react-native-svg@15.3.0"),
    "julia-pysr": ("pypi", "pysr==0.3.36"),
    "kotlin-coroutines": ("debian_source", "kotlinx-coroutines"),
    "kotlin-expo-modules": ("npm", "expo-modules-core@1.12.26"),
    "lua-luarocks": ("debian_source", "luarocks"),
    "lua-penlight": ("debian", "lua-penlight"),
    "php-twig": ("debian_source", "php-twig"),
    "ruby-rack": ("debian", "ruby-rack"),
    "ruby-rspec": ("debian", "ruby-rspec-core"),
    "rust-regex": ("debian", "librust-regex-dev"),
    "rust-tokio": ("debian", "librust-tokio-dev"),
    "scala-parser-combinators": ("debian_source", "scala-parser-combinators"),
    "scala-xml": ("debian_source", "scala-xml"),
    "shell-dracut": ("debian_source", "dracut"),
    "swift-expo-modules": ("npm", "expo-modules-core@1.12.26"),
}


def _download(command: list[str], scratch: Path) -> Path:
    """Run a command that leaves one file in an empty folder."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    folder.chmod(0o777)  # apt drops its privileges to download
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return next(folder.iterdir())


def _untar(archive: Path) -> Path:
    """Unpack an archive that holds one folder."""
    folder = Path(tempfile.mkdtemp(dir=archive.parent))
    subprocess.run(["tar", "xf", archive, "--no-same-owner"], cwd=folder, check=True)
    return next(folder.iterdir())


def _from_npm(package: str, scratch: Path) -> Path:
    return _untar(_download(["npm", "pack", "--silent", package], scratch))


def _from_pypi(package: str, scratch: Path) -> Path:
    pip = [sys.executable, "-m", "pip", "download", "-qq", "--no-deps", "--only-binary=:all:"]
    archive = _download([*pip, package], scratch)
    with zipfile.ZipFile(archive) as wheel:
        wheel.extractall(archive.parent / "wheel")
    return archive.parent / "wheel"


@cache
def _apt_with_sources(scratch: Path) -> list[str]:
    """An apt-get that knows the source packages of this system's mirror, in lists of its own."""
    ask = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirror = subprocess.check_output(ask, text=True).split()[0]
    (scratch / "lists/partial").mkdir(parents=True)
    (scratch / "sources.list").write_text(f"deb-src {mirror} bookworm main\n")
    settings = {
        "Etc::SourceList": scratch / "sources.list",
        "Etc::SourceParts": "-",
        "State::Lists": scratch / "lists",
        "Cache": scratch,
    }
    apt = ["apt-get", "-qq", *(f"-oDir::{name}={value}" for name, value in settings.items())]
    subprocess.run([*apt, "update"], check=True)
    return apt


def _from_debian(package: str, scratch: Path) -> Path:
    archive = _download(["apt-get", "download", "-qq", package], scratch)
    subprocess.run(["dpkg", "-x", archive, archive.parent / "files"], check=True)
    return archive.parent / "files"


def _from_debian_source(package: str, scratch: Path) -> Path:
    """The project's own source, without Debian's patches."""
    command = [*_apt_with_sources(scratch), "source", "--download-only", "--only-source", package]
    return _untar(min(_download(command, scratch).parent.glob("*.orig.tar.*z*")))


def _projects(scratch: Path) -> Iterator[tuple[str, Path]]:
    for name, package in DEBIAN.items():
        yield name, next(_from_debian(package, scratch).glob("usr/share/go*/src"))
    for name, version in NPM.items():
        yield f"js-{name}", _from_npm(f"{name}@{version}", scratch)
    for name, version in PYPI.items():
        yield f"py-{name}", _from_pypi(f"{name}=={version}", scratch)


def _more_projects(scratch: Path) -> Iterator[tuple[str, Path]]:
    fetch = {
        "debian": _from_debian,
        "debian_source": _from_debian_source,
        "npm": _from_npm,
        "pypi": _from_pypi,
    }
    for name, (origin, package) in MORE.items():
        yield name, fetch[origin](package, scratch)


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


def _fetch(target: Path, projects: Callable[[Path], Iterator[tuple[str, Path]]]) -> Path:
    if not target.exists():
        unfinished = target.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        with tempfile.TemporaryDirectory() as name:
            (scratch := Path(name)).chmod(0o777)
            for project, folder in projects(scratch):
                shutil.move(folder, unfinished / project)
        unfinished.rename(target)
    return target.resolve()


def ensure(root: Path = DEFAULT) -> Path:
    _fetch(root / "full", _projects)
    if not (root / "jsonl").exists():
        _make_subset(root)
    return root.resolve()


def ensure_languages(folder: Path = DEFAULT / "languages") -> Path:
    return _fetch(folder, _more_projects)


if __name__ == "__main__":
    root = ensure(*map(Path, sys.argv[1:2]))
    ensure_languages(root / "languages")
    print(root)
