"""What codemill knows about source code: languages, parsing, tags and indentation.

`__init__.pyi` lists what the stages may import from here.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
