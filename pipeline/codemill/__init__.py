"""Source repositories in, token shards out.

    dataset = codemill.build("repos/*", "out")
    for doc in dataset.documents():
        print(doc.path, dataset.tokenizer.decode(doc.ids))

`__init__.pyi` lists the public API, to which the stage classes in `codemill_stages` belong too.
Each name is imported on first use, so that the command line starts quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
