"""The built-in stages. The framework finds them through the `codemill.stages` entry points."""
