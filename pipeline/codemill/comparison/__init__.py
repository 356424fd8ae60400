"""Which recipe's tokens teach a model more: the same small transformer is trained on each.

`entries` reads the recipes and `building` builds them. `exam` chooses the held-out text, which is
the same for all. `runs` trains and examines one model, and `results` and `report` sum the runs up.
Only `runs` and the modules that it calls need PyTorch.
"""
