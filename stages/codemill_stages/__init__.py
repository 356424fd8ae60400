"""The built-in stages. The framework finds them through the `codemill.stages` entry points.

For a `Recipe` of stage objects, each class is in the module of its name: `codemill_stages.dedup`
has `Dedup`.
"""
