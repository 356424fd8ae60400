"""Licences as SPDX expressions: finding a file's, and checking it against a list."""

from codemill.spdx.allowed import PERMISSIVE, allow_list, is_allowed
from codemill.spdx.expressions import UNKNOWN, from_labels
from codemill_stages._shared.licenses.folders import (
    REUSE_FOLDER,
    folder_license,
    is_stub,
    license_place,
)
from codemill_stages._shared.licenses.headers import header_licenses, header_sizes, license_header
from codemill_stages._shared.licenses.manifests import MANIFESTS, with_manifests
from codemill_stages._shared.licenses.texts import file_license

#: The distributions whose versions shape the results: the licences' texts, and SPDX's ids.
LICENSE_LIBRARIES = ("licenseclassifier", "packaging")
