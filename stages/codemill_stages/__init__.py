"""The built-in stages. The framework finds them through the `codemill.stages` entry points.

For a `Recipe` of stage objects, each is importable from its module:
`from codemill_stages.dedup import Dedup`.
"""
