"""Describes a shared copy in Croissant 1.0, MLCommons' vocabulary for datasets."""

from collections.abc import Mapping
from typing import Any

from codemill.dataset.inspect.card import NOTICES_PAGE, opening, title
from codemill.dataset.manifest import SHARED
from codemill.version_files import INDEX_FILE, TEXT

CROISSANT = "croissant.json"

_TERMS = (
    *("citeAs", "column", "extract", "field", "fileObject", "fileProperty", "fileSet", "format"),
    *("includes", "isLiveDataset", "jsonPath", "key", "md5", "parentField", "path", "recordSet"),
    *("references", "regex", "repeated", "replace", "separator", "source", "subField", "transform"),
    *("equivalentProperty", "samplingRate"),
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _TERMS},
}
_MEDIA = {"parquet": "application/x-parquet", "jsonl": "application/jsonlines"}
_ORIGIN = dict.fromkeys(("id", "repo", "commit", "path", "language", "license", "split"), "sc:Text")
_PLACE = dict.fromkeys(("copy", "shard", "offset", "length", "document_offset"), "sc:Integer")


def croissant(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Its records are the documents of a version of text, or the index of one of tokens."""
    if manifest["kind"] == TEXT:
        format = manifest["summary"]["format"]
        name, glob, fields = "documents", f"{format}/*.{format}", {"text": "sc:Text", **_ORIGIN}
        shards = []
    else:
        glob = INDEX_FILE if INDEX_FILE in manifest["files"] else f"{INDEX_FILE}/*.parquet"
        name, format, fields = "segments", "parquet", _ORIGIN | _PLACE
        shards = [
            _files(own, f"{own}/*", "application/octet-stream") for own in manifest["formats"]
        ]
    shared = manifest[SHARED]
    dates = {
        "dateCreated": shared["built"],
        "temporalCoverage": shared["dates"] and "/".join(shared["dates"]),
    }
    notices = {
        "@type": "cr:FileObject",
        "@id": "notices",
        "name": "notices",
        "contentUrl": NOTICES_PAGE,
        "encodingFormat": "text/markdown",
        "sha256": manifest["files"][NOTICES_PAGE]["sha256"],
    }
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": title(manifest).lower().replace(" ", "-"),
        "description": " ".join(opening(manifest).split()),
        "license": f"Each file keeps its own licence. See {NOTICES_PAGE}.",
        "identifier": manifest["version"],
        **{key: value for key, value in dates.items() if value},
        "distribution": [notices, _files(f"{name}-files", glob, _MEDIA[format]), *shards],
        "recordSet": [_records(name, fields)],
    }


def _files(name: str, glob: str, media: str) -> dict[str, str]:
    return {"@type": "cr:FileSet", "@id": name, "name": name} | {
        "includes": glob,
        "encodingFormat": media,
    }


def _records(name: str, types: Mapping[str, str]) -> dict[str, Any]:
    fields = [
        {
            "@type": "cr:Field",
            "@id": f"{name}/{column}",
            "name": column,
            "dataType": kind,
            "source": {"fileSet": {"@id": f"{name}-files"}, "extract": {"column": column}},
        }
        for column, kind in types.items()
    ]
    return {"@type": "cr:RecordSet", "@id": name, "name": name, "field": fields}
