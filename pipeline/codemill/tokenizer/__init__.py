"""The tokenizer: the token stream, vocabularies, training, encoding and decoding.

`__init__.pyi` lists what the stages may import from here.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
