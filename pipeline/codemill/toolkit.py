"""The helpers that the built-in stages take from the framework, beside its contracts."""

from codemill._util.arrays import (
    Ints,
    agreeing,
    counting_up,
    cut_at,
    edges,
    for_each_distinct,
    groups_of,
    is_in,
    merged,
    plain_type,
    replaced,
    runs_of,
    unchunked,
    uncut,
)
from codemill._util.batching import grouped
from codemill._util.checkouts import VERSION_CONTROL, common_folder, origin_in, origin_of, store_of
from codemill._util.draws import (
    Keys,
    chances,
    draw,
    hex_keys,
    id_keys,
    key_range,
    label_keys,
    name_key,
    scramble,
    uniform,
)
from codemill._util.files import LOCK, remove, temporary_path
from codemill._util.globs import files_at
from codemill._util.hashing import checksum, digest, file_sha256, sha256, short_id
from codemill._util.retries import PassingError, retrying
from codemill._util.servers import KEY_VARIABLE, api_key, is_passing, quoted_reply, seconds_asked
from codemill._util.shingles import UNSPACED, Hashes, Shingles, in_groups, shingles_of
from codemill._util.text import (
    DECODING_LIBRARIES,
    Decoded,
    NotTextError,
    as_typed,
    counted,
    decode,
    first_few,
    folders_above,
    line_ends,
    on_one_line,
    printable,
    with_lf,
)
from codemill.repos import (
    OPT_OUTS,
    OPTED_OUT,
    UNNAMED,
    Origins,
    RepoPatterns,
    add_origins,
    hashed,
    origins_in,
)
from codemill.stage import writes_of
from codemill.standalone.codemill_grammar import edited, inline_reasoning
from codemill.store.carried import carried_schema, read_carried
from codemill.store.outputs.private import CACHE_TAG
from codemill.store.outputs.versions import (
    LATEST,
    has_id,
    is_name_in_output,
    is_output,
    is_published,
    may_name_version,
)
from codemill.store.partition import (
    as_loaded,
    batched,
    columns_of,
    history_digest,
    latest_count,
    latest_counts,
    reasons_for_drops,
    rows_by_partition,
)
from codemill.store.shuffle import Sender, divided, shelved_table, tables_of
from codemill.urls import is_bucket_url, is_url, requestable, without_credentials
