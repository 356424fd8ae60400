"""Conversations: reading them, writing them with a chat template, and finding what is learned."""
