"""The rules of games: the base class, the built-in ones, and adapters for other libraries."""
