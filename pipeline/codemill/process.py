"""Settings for the processes that codemill owns: its workers and its command line."""

import sys

#: One worker to a core. Native thread pools on top of that would only fight each other.
SINGLE_THREADED = {
    "FASTOKENS_BPE_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ImportError(name)


def import_arrow_without_pandas() -> None:
    """Save the half second that pyarrow spends importing pandas on its first conversion.

    It looks once and remembers the answer; `to_pandas` makes it look again.
    """
    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        import pyarrow

        pyarrow.array([0])
    finally:
        sys.meta_path.remove(finder)
