"""Vocabularies, ours and those of other models, and the engines that encode with them."""
