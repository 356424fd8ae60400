"""The token stream: its control tokens, their order, and the indent markers."""
