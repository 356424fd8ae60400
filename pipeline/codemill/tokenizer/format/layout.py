"""The ways in which a model's stream may depart from codemill's own."""

from codemill.options import Options


class Layout(Options):
    """A tokenizer stores its layout, so that its datasets decode whatever later releases learn."""

    #: `<repo_name>app⏎<file_sep>`
    newline_after_repo: bool = False
    #: The path's line and the text after it are encoded as one text.
    path_joins_text: bool = False
    #: `<file_sep><fim_prefix>a.py⏎PREFIX`
    path_in_prefix: bool = False
    #: `# a.py⏎` in place of the repository's and the file's tokens.
    path_in_comment: bool = False
    #: With the suffix first, prefix and middle are encoded as one text.
    prefix_joins_middle: bool = False
    #: SentencePiece's space stands before a file or its FIM prefix, and before nothing else.
    leading_space: bool = False
    #: Tags inside a file are bytes of the text, which BPE merges like any others.
    inline_tags: bool = False


OWN_LAYOUT = Layout()
